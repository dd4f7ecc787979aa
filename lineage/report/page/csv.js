import { cell, columnNamed, labelsOf, report, tagsOf } from "./data.js";
import { html } from "./dom.js";
import { isFolded, isShared, membersOf, statistics } from "./seeds.js";
import { exact } from "./values.js";

const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not read the file as UTF-8.

export function downloadCsv(columns, runs) {
  const fields = new Map(isFolded() ? fieldsOfGroups(columns) : fieldsOfRuns(columns));
  const rows = [
    [...fields.keys()],
    ...runs.map((run) => [...fields.values()].map((valueAt) => valueAt(run))),
  ];
  const lines = rows.map((row) => `${row.map(quoted).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  html("a", { href, download: "runs.csv" }).click();
}

/** Pairs of a heading and a function from a run to its value. */
const fieldsOfRuns = (columns) => [
  ...["run", "status"].map((name) => [name, (run) => cell(run, name)]),
  ...columns.map((column) => [column.name, (run) => column.at(run)]),
  ...["synthetic", "damaged"].map((mark) => [mark, (run) => labelsOf(run).includes(mark)]),
  ...(Object.keys(report.tags).length ? [["tags", (run) => tagsOf(run).join(", ")]] : []),
];

function fieldsOfGroups(columns) {
  const listed = (column) => (run) =>
    membersOf(run)
      .map((member) => exact(column.at(member)))
      .join(", ");
  const sharedOrListed = (column) => (run) => (isShared(run, column) ? column.at(run) : listed(column)(run));
  const marked = (mark) => (run) => membersOf(run).some((member) => labelsOf(member).includes(mark));
  const fieldsOf = (column) =>
    column.isNumeric && !column.isSetting
      ? ["mean", "std", "count"].map((key) => [
          `${key}.${column.name}`,
          (run) => statistics(run, column)[key],
        ])
      : [[column.name, sharedOrListed(column)]];
  return [
    ...["run", "status"].map((name) => [name, listed(columnNamed(name))]),
    ["count", (run) => membersOf(run).length],
    ...columns.flatMap(fieldsOf),
    ...["synthetic", "damaged"].map((mark) => [mark, marked(mark)]),
  ];
}

function quoted(value) {
  if (typeof value !== "string") return exact(value);
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
