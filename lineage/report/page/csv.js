import { html } from "./dom.js";
import { exact } from "./values.js";

const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not read the file as UTF-8.

export function downloadCsv(columns, runs) {
  const rows = [
    columns.map(({ name }) => name),
    ...runs.map((run) => columns.map((column) => column.at(run))),
  ];
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  html("a", { href, download: "runs.csv" }).click();
}

function cell(value) {
  if (typeof value !== "string") return exact(value);
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
