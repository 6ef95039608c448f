// The list of erasures. One that is under way is watched until it has completed.
import { get } from "../api.js";
import { button, download, facts, fill, h } from "../dom.js";
import { load, paged } from "../forms.js";
import { date, number, spelled } from "../words.js";
import { badge } from "./summary.js";

const STATUSES = { pending: ["Under way", "warn"], completed: ["Completed", "good"], failed: ["Failed, and will be tried again", "bad"] };

export function counts({ counts: byStore, partlyCounted }) {
  const found = Object.entries(byStore).filter(([, count]) => count);
  const shown = (count) => (partlyCounted ? "At least " : "") + number(count);
  return found.length ? facts(Object.fromEntries(found.map(([store, count]) => [spelled(store), shown(count)]))) : h("p", {}, "No records.");
}

const receipt = (erasure) => [
  h("div.meta", {}, h("strong", {}, spelled(erasure.kind)), badge(...STATUSES[erasure.status]),
    h("span", {}, date(erasure.requestedAt)), h("code", {}, erasure.erasureId)),
  erasure.status === "completed" && h("details", {}, h("summary", {}, "Receipt"),
    h("div.stack", {},
      counts(erasure),
      h("p", {}, `A last look on ${date(erasure.completedAt)} found nothing left. What remains elsewhere:`),
      h("ul", {}, erasure.remains.map((each) => h("li", {}, each))),
      h("div.tools", {}, button("Download the receipt", () => download(`erasure-${erasure.erasureId}.json`, JSON.stringify(erasure, null, 2)))))),
];

// Returns the list, and what fetches it again.
export function receipts(signal) {
  function watched(erasure, row = h("div.stack"), pause = 250) {
    if (erasure.status !== "completed") {
      setTimeout(async () => {
        if (signal.aborted || !row.isConnected) return;
        watched(await get(`/erasures/${erasure.erasureId}`).catch(() => erasure), row, Math.min(pause * 2, 10_000));
      }, pause);
    }
    return fill(row, receipt(erasure));
  }
  const list = h("div.stack");
  const refresh = () => load(list, () => paged((cursor) => get("/erasures", { cursor }), watched, h("p", {}, "Nothing has been erased.")));
  refresh();
  return [list, refresh];
}
