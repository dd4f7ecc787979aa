import { columns, everyRun, labelsOf } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { state, update, watch } from "./state.js";
import { brief, counted, whole } from "./values.js";

const ROUNDING = 1e-9;

export function startFilter() {
  byId("search").addEventListener("input", (event) => update({ search: event.target.value }));
  watch(["search", "label", "brushes"], () => {
    const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
    const tests = [
      ...[...state.brushes].map(
        ([column, ends]) =>
          (run) =>
            isWithin(column.positionAt(run), ends),
      ),
      ...words.map(mentions),
      (run) => !state.label || labelsOf(run).includes(state.label),
    ];
    update({ kept: everyRun.filter((run) => tests.every((test) => test(run))), page: 0 });
    showFilters();
  });
}

export function setBrush(column, ends) {
  const brushes = new Map(state.brushes).set(column, ends);
  if (!ends || (isWithin(0, ends) && isWithin(1, ends))) brushes.delete(column);
  update({ brushes });
}

/** The column's distinct values inside a brush, from the bottom of the axis up. */
export function valuesWithin(column, ends) {
  const { values, positions } = column;
  const codes = column.usedCodes.filter((code) => isWithin(positions[code], ends));
  return codes.sort((a, b) => positions[a] - positions[b]).map((code) => values[code]);
}

export const chip = (key, text, remove, ...before) =>
  button(
    { class: "chip", "data-key": key, title: `Remove ${text}`, onclick: remove },
    before,
    html("span", {}, text),
    " ×",
  );

const isWithin = (position, [low, high]) => position >= low - ROUNDING && position <= high + ROUNDING;

// Digests, paths and times hold nearly any digit, so they count only when they are in the table.
function mentions(word) {
  const searched = columns.filter((c) => c.isSetting || c.name === "run" || state.columns.includes(c));
  const found = searched
    .map((column) => [
      column,
      column.values.map((v) => typeof v === "string" && v.toLowerCase().includes(word)),
    ])
    .filter(([, matches]) => matches.includes(true));
  return (run) =>
    labelsOf(run).includes(word) || found.some(([column, matches]) => matches[column.codeAt(run)]);
}

function showFilters() {
  const total = counted(everyRun.length, "run");
  fill(
    byId("count"),
    state.kept.length < everyRun.length ? `${whole(state.kept.length)} of ${total}` : total,
  );
  fill(
    byId("filters"),
    state.label && chip("label", state.label, () => update({ label: undefined })),
    [...state.brushes].map(([column, ends]) => {
      const values = valuesWithin(column, ends).map((value) =>
        value === undefined ? "unknown" : brief(value),
      );
      const span = values.length > 3 ? `${values[0]} to ${values.at(-1)}` : values.join(", ") || "nothing";
      return chip(column.name, `${column.label}: ${span}`, () => setBrush(column, undefined));
    }),
  );
}
