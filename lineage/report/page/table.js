import { badges, runLink, swatch } from "./badges.js";
import { chooser } from "./chooser.js";
import { colourOf, MAX_PICKED } from "./colours.js";
import { downloadCsv } from "./csv.js";
import { columnNamed, nameOf, varying } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { state, toggled, update, watch } from "./state.js";
import { brief, clipped, exact, whole } from "./values.js";

const PAGE_SIZE = 15;
const MAX_COLUMNS = 1000;
const [name, status] = [columnNamed("run"), columnNamed("status")];

export function startTable() {
  let rows = [];
  chooser(byId("column-choice"), "columns", varying, MAX_COLUMNS);
  byId("table").addEventListener("pointerleave", () => update({ pointed: undefined }));
  byId("previous").addEventListener("click", () => update({ page: state.page - 1 }));
  byId("next").addEventListener("click", () => update({ page: state.page + 1 }));
  byId("download").addEventListener("click", () => downloadCsv([name, status, ...valueColumns()], rows));
  watch(["metric"], () => {
    const { column = name, lowerIsBetter = true } = state.metric ?? {};
    update({ sort: { column, rising: lowerIsBetter }, page: 0 });
  });
  watch(["kept", "sort"], () => {
    rows = state.sort.column.sorted(state.kept, state.sort.rising);
  });
  watch(["page", "columns", "picked", "dark"], () => drawTable(rows));
}

const valueColumns = () => [...new Set([state.metric?.column, ...state.columns])].filter(Boolean);

function drawTable(rows) {
  const columns = valueColumns();
  const first = state.page * PAGE_SIZE;
  const shown = rows.slice(first, first + PAGE_SIZE);
  const nothing = html("td", { class: "note", colspan: columns.length + 2 }, "No run passes these filters.");
  fill(
    byId("table"),
    html("thead", {}, html("tr", {}, [name, status, ...columns].map(header))),
    html("tbody", {}, shown.length ? shown.map((run) => row(run, columns)) : html("tr", {}, nothing)),
  );
  fill(byId("position"), `${whole(first + 1)}–${whole(first + shown.length)} of ${whole(rows.length)}`);
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= rows.length;
  for (const id of ["position", "previous", "next"]) byId(id).hidden = rows.length <= PAGE_SIZE;
}

function header(column) {
  const sorted = state.sort.column === column;
  const sort = () => update({ sort: { column, rising: !(sorted && state.sort.rising) }, page: 0 });
  return html(
    "th",
    {
      scope: "col",
      class: column.isNumeric && "number",
      "aria-sort": sorted && (state.sort.rising ? "ascending" : "descending"),
    },
    button({ "data-key": `sort ${column.name}`, title: column.name, onclick: sort }, column.label),
  );
}

function row(run, columns) {
  const picked = state.picked.includes(run);
  const point = () => update({ pointed: run });

  const box = html("input", {
    type: "checkbox",
    "data-key": `pick ${run}`,
    "aria-label": `Compare ${nameOf(run)}`,
    checked: picked,
    disabled: !picked && state.picked.length >= MAX_PICKED,
    onchange: () => update({ picked: toggled(state.picked, run) }),
  });
  return html(
    "tr",
    { class: picked && "picked", onpointerenter: point },
    html("th", { scope: "row" }, box, runLink(run)),
    html("td", {}, badges(run)),
    columns.map((column) => {
      const value = column.at(run);
      return html(
        "td",
        { class: column.isNumeric && "number", title: clipped(exact(value), 1000) },
        clipped(brief(value), 100),
        column === state.metric?.column && swatch(colourOf(run)),
      );
    }),
  );
}
