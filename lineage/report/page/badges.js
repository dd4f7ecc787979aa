// How a run is named and marked, wherever it appears.
import { cell, everyRun, labelsOf, nameOf, tagsOf } from "./data.js";
import { button, html, note, wrappable } from "./dom.js";
import { update } from "./state.js";
import { brief } from "./values.js";

export const MEANINGS = {
  completed: "It ran to its end.",
  running: "It was running when this report was written. Its values are not final.",
  stopped: "It ended early, because the script or a callback asked it to.",
  failed: "It ended with an error. Its metrics are from before that.",
  interrupted: "It was ended by Ctrl-C or SIGTERM, as when a platform takes a job off.",
  killed: "It recorded no end, and its process is gone: SIGKILL, no memory left, or a reboot.",
  silent:
    "It recorded no end, and has given no sign of life for a long time. It may be dead, hung or cut off.",
  unknown: "Its files do not say how it ended.",
  step: "A command that trained nothing, such as one that prepares data. It is in no ranking or average.",
  damaged: "One of its files is missing or could not be read whole, so values may be missing or old.",
  synthetic: "Made up by lineage fake. Nothing was trained.",
};
const LONG_START = 20;

export const badge = (label) =>
  html("span", { class: "badge", "data-label": label, title: MEANINGS[label] }, label);

export const badges = (run) => labelsOf(run).map(badge);

export const tagMark = (tag) => html("span", { class: "tag" }, tag);

export const tagMarks = (run) => tagsOf(run).map(tagMark);

export const swatch = (background) => html("i", { class: "swatch", style: { background } });

/** The start that all names share, if it is long. It ends before a word, so `lr0.1` and `lr_1e-3` stay whole. */
const sharedStart = (() => {
  const names = everyRun.map(nameOf);
  let start = names[0];
  for (const name of names) while (!name.startsWith(start)) start = start.slice(0, -1);
  const isCut = (end) =>
    /[-_/. ]/.test(start[end - 1]) && names.every((name) => /\p{L}/u.test(name[end] ?? ""));
  let end = start.length;
  while (end >= LONG_START && !isCut(end)) end--;
  return names.length > 1 && end >= LONG_START ? start.slice(0, end) : "";
})();

/** Only the start that all runs share may be cut. The rest wraps, so that no two runs look the same. */
export const runName = (run) => [
  sharedStart && html("span", { class: "shared" }, sharedStart),
  nameOf(run).length >= LONG_START ? wrappable(nameOf(run).slice(sharedStart.length)) : nameOf(run),
];

export const runLink = (run, look = "link", text = runName(run)) =>
  button(
    {
      class: look,
      "data-key": `open ${run}`,
      title: nameOf(run),
      "aria-label": nameOf(run),
      onclick: () => update({ opened: run }),
    },
    text,
  );

/** "epoch 3 of 10" for a run that has not done all that it planned. */
export function progress(run) {
  const [done, planned] = [cell(run, "epoch") ?? 0, cell(run, "planned_epochs")];
  return done < planned && `${done} of ${planned} epochs`;
}

/** Where the score of a run, or of some in a group, is not that of its last epoch. */
export function epochNote(metric, runs) {
  const epochs = (run) => [cell(run, metric.epochColumn), cell(run, "epoch")];
  const earlier = runs
    .filter((run) => metric.column.codeAt(run))
    .map(epochs)
    .filter(([epoch, last]) => epoch !== undefined && epoch !== last);
  if (!earlier.length) return undefined;
  if (runs.length > 1) return note(`${earlier.length} at an earlier epoch`);
  const [[epoch, last]] = earlier;
  return note(`at epoch ${brief(epoch)}${epoch < last ? ` of ${last}` : ""}`);
}
