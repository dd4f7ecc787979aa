import { everyRun, isPlotted, labelsOf, tagsOf } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { mentions } from "./search.js";
import { isFolded, leadersOf, membersOf } from "./seeds.js";
import { state, update, watch } from "./state.js";
import { counted, whole } from "./values.js";

export const isFiltered = () => state.kept.length < everyRun.length;

/** Changes a filter, and turns back to the table's first page. */
export const filterBy = (changes) => update({ ...changes, page: 0 });

export function startFilter() {
  byId("search").addEventListener("input", (event) => filterBy({ search: event.target.value }));
  watch(["search", "label", "tag", "brushes", "columns", "metric"], () => {
    if (byId("search").value !== state.search) byId("search").value = state.search;
    const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
    const tests = [
      ...[...state.brushes].map(passing),
      ...words.map(mentions),
      (run) => !state.label || labelsOf(run).includes(state.label),
      (run) => !state.tag || tagsOf(run).includes(state.tag),
    ];
    const kept = everyRun.filter((run) => tests.every((test) => test(run)));
    if (kept.length !== state.kept.length || kept.some((run, place) => run !== state.kept[place]))
      update({ kept });
    showFilters();
  });
  watch(["kept", "acrossSeeds"], () => fill(byId("count"), countText()));
}

function passing([column, brush]) {
  const hits = column.values.map((value) => brush.has(value));
  return (run) => hits[column.codeAt(run)] && isPlotted(run);
}

/** A brush that lets every value pass is no filter. */
export function setBrush(column, brush) {
  const brushes = new Map(state.brushes).set(column, brush);
  if (!brush || brush.codesIn(column).length === column.usedCodes.length) brushes.delete(column);
  filterBy({ brushes });
}

export const chip = (key, text, remove, ...content) =>
  button(
    { class: "chip", "data-key": key, title: `Remove ${text}`, onclick: remove },
    content.length ? content : html("span", {}, text),
    " ×",
  );

/** A group is shown whole if one of its runs passes, so the rows may hold more runs than the filter. */
function countText() {
  const share = (part, all, noun) => (part < all ? `${whole(part)} of ` : "") + counted(all, noun);
  if (!isFolded()) return share(state.kept.length, everyRun.length, "run");
  const leaders = leadersOf(state.kept);
  const members = leaders.flatMap(membersOf).length;
  const passed =
    members > state.kept.length ? `, of which ${whole(state.kept.length)} passed the filter` : "";
  return `${share(leaders.length, leadersOf(everyRun).length, "group")} (${counted(members, "run")}${passed})`;
}

function showFilters() {
  fill(
    byId("filters"),
    state.label && chip("label", state.label, () => filterBy({ label: undefined })),
    state.tag && chip("tag", `tag: ${state.tag}`, () => filterBy({ tag: undefined })),
    [...state.brushes].map(([column, brush]) =>
      chip(column.name, `${column.label}: ${brush.text}`, () => setBrush(column, undefined)),
    ),
  );
}
