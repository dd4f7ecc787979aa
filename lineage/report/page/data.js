// What content.py put in the page. A run is its number, from 0.
import { Column } from "./column.js";
import { byId } from "./dom.js";
import { Metric } from "./metric.js";

export const report = JSON.parse(byId("data").textContent);
export const everyRun = [...Array(report.count).keys()];
export const columns = report.columns.map((packed) => new Column(packed));

const byName = new Map(columns.map((column) => [column.name, column]));

export const columnNamed = (name) => byName.get(name);
export const metrics = report.metrics.map((packed) => new Metric(packed, columnNamed(packed.name), everyRun));

/** The columns on offer for the table and the axes, settings first. */
export const varying = columns
  .filter(({ name, varies }) => varies && name !== "run" && name !== "status")
  .sort((a, b) => b.isSetting - a.isSetting);

/** A run in the report's own folder is called ".", which says nothing once the file has been mailed. */
export function nameOf(run) {
  const name = columnNamed("run").at(run);
  return name === "." ? document.querySelector("h1").textContent : name;
}

export const labelsOf = (run) =>
  [
    columnNamed("status").at(run),
    report.warnings[run].length > 0 && "damaged",
    columnNamed("synthetic").at(run) && "synthetic",
  ].filter(Boolean);

export const curvesOf = (run) => report.curves[run];

/** Stages, steps and facts refer to the parts that they share by number. */
export const partAt = (number) => report.parts[number];

export const parameterValue = (code) => report.parameters[code - 1];
