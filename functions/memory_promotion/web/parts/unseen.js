// What a model reads and a person would miss: characters with no shape, and words pushed out of sight.

const SHAPELESS = String.raw`\p{Default_Ignorable_Code_Point}\0-\x08\x0e-\x1f\x7f-\x9f\u2800`;
// Any stretch with nothing to see, but for the one space between two words.
const GAP = new RegExp(String.raw`((?! [^\s${SHAPELESS}])[\s${SHAPELESS}]+)`, "u");
const TAG = String.raw`[\u{e0000}-\u{e007f}]`;
const HIDDEN = new RegExp(`${TAG}+|(?:(?!${TAG})[${SHAPELESS}])+`, "gu");
// Emoji, and scripts such as Persian and Hindi, need these one at a time.
const ORDINARY = /^(?:\ufe0f\u200d|[\u00ad\u061c\u200c-\u200f\ufe0e\ufe0f])?$/u;
const FIRST_TAG = 0xe0000;
const [MOST_BLANK_LINES, MOST_SPACES] = [3, 200];

function spelledOut(hidden) {
  const points = [...hidden].map((each) => each.codePointAt(0));
  if (new RegExp(TAG, "u").test(hidden)) return `hidden: ${String.fromCharCode(...points.map((each) => each - FIRST_TAG))}`;
  return points.length > 1 ? `${points.length} hidden characters` : `U+${points[0].toString(16).toUpperCase().padStart(4, "0")}`;
}

function gap(whole) {
  const [hidden, space] = [whole.match(HIDDEN) ?? [], whole.replace(HIDDEN, "")];
  const isOrdinary = ORDINARY.test(hidden.join(""));
  const notes = isOrdinary ? [] : hidden.map(spelledOut);
  const blankLines = space.split(/\r\n|[\n-\r\u2028\u2029]/).length - 2;
  if (blankLines > MOST_BLANK_LINES) return { notes: [...notes, `${blankLines} blank lines`], plain: "\n" };
  if (space.length > MOST_SPACES) return { notes: [...notes, `${space.length} spaces`], plain: " " };
  return { notes, plain: isOrdinary ? whole : space };
}

// The text in pieces: `notes` on what was left out at that place, then the `plain` text that follows.
export const pieces = (words) => words.split(GAP).map((part, n) => (n % 2 ? gap(part) : { notes: [], plain: part }));

export const withoutUnseen = (words) => pieces(words).map(({ plain }) => plain).join("");
