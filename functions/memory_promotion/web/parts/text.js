// Users' text, and the difference between two texts.
import { h } from "../dom.js";
import { pieces } from "./unseen.js";

const visible = (words) => pieces(words).map(({ notes, plain }) => [notes.map((note) => h("mark", {}, note)), plain]);

export const text = (words, element = "p") =>
  words === null
    ? h(`${element}.text.muted`, {}, "Its text has been deleted.")
    : h(`${element}.text`, { dir: "auto" }, visible(words));

// Word by word, from the longest common subsequence.
export function diff(before, after) {
  const [old, now] = [before, after].map((each) => each.match(/[\p{L}\p{N}\p{M}]+|\s+|\p{Default_Ignorable_Code_Point}+|./gsu) ?? []);
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const [removed, added] = [[], []];
  const note = (runs, changed, word) =>
    runs.at(-1)?.changed === changed ? (runs.at(-1).words += word) : runs.push({ changed, words: word });
  for (let i = 0, j = 0; i < old.length || j < now.length; ) {
    if (old[i] === now[j]) {
      note(removed, false, old[i++]);
      note(added, false, now[j++]);
    } else if (j === now.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) note(removed, true, old[i++]);
    else note(added, true, now[j++]);
  }
  const line = (label, runs, tag) => [
    h("span.muted", {}, label),
    h("p.text", { dir: "auto" }, runs.map(({ changed, words }) => (changed ? h(tag, {}, visible(words)) : visible(words)))),
  ];
  return h("div.diff", {}, line("Now", removed, "del"), line("After", added, "ins"));
}
