import { badge, badges, epochNote, progress, runLink, swatch, tagMarks } from "./badges.js";
import { chooser } from "./chooser.js";
import { colourOf, MAX_PICKED, pick } from "./colours.js";
import { downloadCsv } from "./csv.js";
import { cell, columnNamed, isPlotted, labelsOf, nameOf, varying } from "./data.js";
import { button, byId, fill, html, note } from "./dom.js";
import { hasSeedGroups, isFolded, leadersOf, membersOf, seedOf, sharedValue, spread } from "./seeds.js";
import { state, update, watch } from "./state.js";
import { brief, clipped, digitsFor, exact, grouped, sortedBy, whole } from "./values.js";

const PAGE_SIZE = 15;
const MAX_COLUMNS = 1000;
const ORDER = ["kept", "sort", "metric", "acrossSeeds"];
const [name, status] = [columnNamed("run"), columnNamed("status")];
let rows = [];

export function startTable() {
  chooser(byId("column-choice"), "columns", varying, MAX_COLUMNS, (columns) =>
    [name, status, state.metric?.column, ...columns].includes(sort().column)
      ? {}
      : { sort: undefined, page: 0 },
  );
  byId("table").addEventListener("pointerleave", () => update({ pointed: undefined }));
  byId("previous").addEventListener("click", () => update({ page: page() - 1 }));
  byId("next").addEventListener("click", () => update({ page: page() + 1 }));
  byId("download").addEventListener("click", () => downloadCsv(valueColumns(), rows));
  byId("seeds").hidden = !hasSeedGroups;
  byId("seeds").addEventListener("click", () => update({ acrossSeeds: !state.acrossSeeds, page: 0 }));
  watch(ORDER, () => {
    const { column, rising } = sort();
    const isRanked = (run) => isPlotted(run) || column.group !== "results" || column === status;
    rows = sortedBy(
      leadersOf(state.kept),
      (run) => (isRanked(run) ? sharedValue(run, column) : undefined),
      rising,
    );
    byId("seeds").setAttribute("aria-pressed", state.acrossSeeds);
  });
  watch([...ORDER, "page", "columns", "picked", "dark"], drawTable);
}

export const firstRows = (count) => rows.slice(0, count);

export const sort = () =>
  state.sort ?? { column: state.metric?.column ?? name, rising: state.metric?.lowerIsBetter ?? true };

const page = () => Math.max(0, Math.min(state.page, Math.ceil(rows.length / PAGE_SIZE) - 1));

/** The column that orders the rows is always among them. */
const valueColumns = () =>
  [...new Set([state.metric?.column, ...state.columns, sort().column])].filter(
    (column) => column && column !== name && column !== status,
  );

function drawTable() {
  const columns = valueColumns();
  const first = page() * PAGE_SIZE;
  const shown = rows.slice(first, first + PAGE_SIZE);
  // The rows just before and after the page must not look like its first and last either.
  const around = rows.slice(Math.max(0, first - 1), first + PAGE_SIZE + 1);
  const digits = columns.map((column) => digitsFor(around.map((run) => sharedValue(run, column))));
  const nothing = html("td", { class: "note", colspan: columns.length + 3 }, "No run passes these filters.");
  fill(
    byId("table"),
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        header(name),
        isFolded() && html("th", { scope: "col" }, "seeds"),
        [status, ...columns].map(header),
      ),
    ),
    html("tbody", {}, shown.length ? shown.map((run) => row(run, columns, digits)) : html("tr", {}, nothing)),
  );
  fill(byId("position"), `${whole(first + 1)}–${whole(first + shown.length)} of ${whole(rows.length)}`);
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= rows.length;
  for (const id of ["position", "previous", "next"]) byId(id).hidden = rows.length <= PAGE_SIZE;
}

function header(column) {
  const [sorted, { rising }] = [sort().column === column, sort()];
  const onclick = () => update({ sort: { column, rising: !(sorted && rising) }, page: 0 });
  return html(
    "th",
    {
      scope: "col",
      class: column.isNumeric && "number",
      "aria-sort": sorted && (rising ? "ascending" : "descending"),
    },
    button({ "data-key": `sort ${column.name}`, title: column.name, onclick }, column.label),
  );
}

function row(run, columns, digits) {
  const members = membersOf(run);
  const others = state.picked.filter((each) => !members.includes(each));
  const picked = others.length < state.picked.length;
  const box = html("input", {
    type: "checkbox",
    "data-key": `pick ${run}`,
    "aria-label": `Compare ${nameOf(run)}`,
    checked: picked,
    disabled: !picked && state.picked.length >= MAX_PICKED,
    onchange: () => pick(picked ? others : [...others, run]),
  });
  const remark = cell(run, "note");
  return html(
    "tr",
    { class: picked && "picked", onpointerenter: () => update({ pointed: run }) },
    html(
      "th",
      { scope: "row" },
      html(
        "div",
        { class: "named" },
        box,
        runLink(run),
        members.length > 1 && note(`+${members.length - 1}`),
      ),
    ),
    isFolded() &&
      html(
        "td",
        { class: "members" },
        (members.length > 1 || seedOf(run) !== undefined) && members.map(memberLink),
      ),
    html(
      "td",
      { class: "status" },
      members.length > 1
        ? countedBadges(members)
        : [
            badges(run),
            progress(run) && html("span", { class: "progress note" }, progress(run)),
            tagMarks(run),
            remark !== undefined &&
              html("span", { class: "remark note", title: exact(remark) }, exact(remark)),
          ],
    ),
    isPlotted(run) || !columns.length || columns.some((column) => column.codeAt(run))
      ? columns.map((column, index) => valueCell(run, column, digits[index]))
      : html(
          "td",
          { class: "note", colspan: columns.length },
          html("code", {}, clipped(exact(cell(run, "command")), 100)),
        ),
  );
}

const memberLink = (run, place) =>
  runLink(run, `seed ${cell(run, "status")}`, brief(seedOf(run) ?? `#${place + 1}`));

function countedBadges(members) {
  const counts = grouped(members.flatMap(labelsOf), (label) => label);
  return [...counts].map(([label, { length }]) => {
    const mark = badge(label);
    if (length < members.length) mark.append(note(` ${length} `));
    return mark;
  });
}

function valueCell(run, column, digits) {
  const [value, members] = [sharedValue(run, column), membersOf(run)];
  const isMetric = column === state.metric?.column;
  const differs = value === undefined && members.some((member) => column.codeAt(member));
  return html(
    "td",
    {
      class: column.isNumeric && "number",
      title: clipped(members.map((member) => exact(column.at(member))).join(", "), 1000),
    },
    isMetric && epochNote(state.metric, members),
    differs ? note("differs") : [clipped(column.text(value, digits), 44), spread(run, column)],
    isMetric && !isFolded() && isPlotted(run) && swatch(colourOf(run)),
  );
}
