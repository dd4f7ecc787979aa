import { everyRun, labelsOf, tagsOf } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { mentions } from "./search.js";
import { state, update, watch } from "./state.js";
import { brief, counted, digitsFor, whole } from "./values.js";

/** Of a brush's ends, which the address keeps. */
const DECIMALS = 4;
const ROUNDING = 0.5 / 10 ** DECIMALS;

/** Changes a filter, and turns back to the table's first page. */
export const filterBy = (changes) => update({ ...changes, page: 0 });

export function startFilter() {
  byId("search").addEventListener("input", (event) => filterBy({ search: event.target.value }));
  watch(["search", "label", "tag", "brushes", "columns", "metric"], () => {
    if (byId("search").value !== state.search) byId("search").value = state.search;
    const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
    const tests = [
      ...[...state.brushes].map(
        ([column, ends]) =>
          (run) =>
            isWithin(column.positionAt(run), ends),
      ),
      ...words.map(mentions),
      (run) => !state.label || labelsOf(run).includes(state.label),
      (run) => !state.tag || tagsOf(run).includes(state.tag),
    ];
    const kept = everyRun.filter((run) => tests.every((test) => test(run)));
    if (kept.length !== state.kept.length || kept.some((run, place) => run !== state.kept[place]))
      update({ kept });
    showFilters();
  });
}

export function setBrush(column, ends) {
  const brushes = new Map(state.brushes).set(
    column,
    ends?.map((end) => Number(end.toFixed(DECIMALS))),
  );
  if (!ends || (isWithin(0, ends) && isWithin(1, ends))) brushes.delete(column);
  filterBy({ brushes });
}

/** The column's distinct values inside a brush, from the bottom of the axis up. */
export function valuesWithin(column, ends) {
  const { values, positions } = column;
  const codes = column.usedCodes.filter((code) => isWithin(positions[code], ends));
  return codes.sort((a, b) => positions[a] - positions[b]).map((code) => values[code]);
}

export const chip = (key, text, remove, ...content) =>
  button(
    { class: "chip", "data-key": key, title: `Remove ${text}`, onclick: remove },
    content.length ? content : html("span", {}, text),
    " ×",
  );

const isWithin = (position, [low, high]) => position >= low - ROUNDING && position <= high + ROUNDING;

function showFilters() {
  const total = counted(everyRun.length, "run");
  fill(
    byId("count"),
    state.kept.length < everyRun.length ? `${whole(state.kept.length)} of ${total}` : total,
  );
  fill(
    byId("filters"),
    state.label && chip("label", state.label, () => filterBy({ label: undefined })),
    state.tag && chip("tag", `tag: ${state.tag}`, () => filterBy({ tag: undefined })),
    [...state.brushes].map(([column, ends]) =>
      chip(column.name, `${column.label}: ${span(valuesWithin(column, ends))}`, () =>
        setBrush(column, undefined),
      ),
    ),
  );
}

function span(values) {
  const named = values.length > 3 ? [values[0], values.at(-1)] : values;
  const texts = named.map((value) => (value === undefined ? "unknown" : brief(value, digitsFor(named))));
  return texts.join(values.length > 3 ? " to " : ", ") || "nothing";
}
