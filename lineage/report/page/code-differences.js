// The lines that differ between the code of compared runs, in a report that was written with --code.
import { runName } from "./badges.js";
import { report } from "./data.js";
import { html, note } from "./dom.js";

const CONTEXT = 2;
/** Past this many pairs of lines, a changed stretch is shown as replaced whole. */
const MAX_PAIRS = 25_000_000;
const MAX_UNFOLDED_LINES = 200;
const KINDS = { "+": "ins", "-": "del", " ": "span" };

export const linesOf = (text) => report.code.texts[text]?.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];

/** Of each run against the first that has a snapshot. */
export function codeDifferences(runs) {
  const [base, ...others] = runs.filter((run) => report.code.runs[run]);
  const lacking = runs.length > 1 ? runs.filter((run) => !report.code.runs[run]) : [];
  const textsOf = (run) => new Map(report.code.runs[run].map(([name, text]) => [name, text]));
  const listings = others.map((other) => {
    const [before, after] = [textsOf(base), textsOf(other)];
    // A file that was left out of a snapshot has null for its text, and nothing is known of it.
    const names = [...new Set([...before.keys(), ...after.keys()])].filter(
      (name) => before.get(name) !== after.get(name) && before.get(name) !== null && after.get(name) !== null,
    );
    return names.map((name) => {
      const lines = nearChanges(editsOf(linesOf(before.get(name)), linesOf(after.get(name))));
      return html(
        "details",
        { class: "listing edits", open: lines.length <= MAX_UNFOLDED_LINES },
        html("summary", {}, name, note(" from ", runName(base), " to ", runName(other))),
        html("pre", { class: "scroll", tabindex: 0 }, lines.length ? lines : "Only the line endings differ."),
      );
    });
  });
  return [
    listings,
    lacking.map((run) =>
      html("p", { class: "note" }, runName(run), " has no snapshot of its code to compare."),
    ),
  ];
}

function nearChanges(edits) {
  const isShown = edits.map((_, index) =>
    edits.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(([sign]) => sign !== " "),
  );
  let number = 0;
  return edits.flatMap(([sign, line], index) => {
    number += sign !== "-";
    if (!isShown[index]) return [];
    const place = isShown[index - 1] ? [] : [note(`line ${number + (sign === "-")}\n`)];
    return [...place, html(KINDS[sign], {}, `${sign} ${line}\n`)];
  });
}

/** Pairs of a sign and a line, by the longest common subsequence. */
function editsOf(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, now] = [before, after].map((lines) => lines.slice(head, lines.length - tail));
  const common = old.length * now.length <= MAX_PAIRS ? commonLengths(old, now) : undefined;
  const edits = before.slice(0, head).map((line) => [" ", line]);
  for (let [i, j] = [0, 0]; i < old.length || j < now.length; ) {
    if (old[i] === now[j]) {
      edits.push([" ", old[i++]]);
      j++;
    } else if (j === now.length || (i < old.length && (!common || common[i + 1][j] >= common[i][j + 1]))) {
      edits.push(["-", old[i++]]);
    } else {
      edits.push(["+", now[j++]]);
    }
  }
  return [...edits, ...before.slice(before.length - tail).map((line) => [" ", line])];
}

/** At [i][j], how many lines `old` from i on and `now` from j on have in common. */
function commonLengths(old, now) {
  const lengths = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) {
      lengths[i][j] =
        old[i] === now[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  return lengths;
}
