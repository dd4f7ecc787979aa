// What content.py put in the page. A run is its number, from 0.
import { Column } from "./column.js";
import { byId } from "./dom.js";
import { Metric } from "./metric.js";

export const report = JSON.parse(byId("data").textContent);
export const everyRun = [...Array(report.count).keys()];

const steps = new Set(report.steps);

/** A step trained nothing. It is listed and can be opened, but is in no ranking and no average. */
export const isStep = (run) => steps.has(run);
export const isPlotted = (run) => !isStep(run) || steps.size === report.count;
export const plottedRuns = everyRun.filter(isPlotted);
export const columns = report.columns.map((packed) => new Column(packed, plottedRuns));

const byName = new Map(columns.map((column) => [column.name, column]));

export const columnNamed = (name) => byName.get(name);
export const cell = (run, name) => columnNamed(name)?.at(run);
export const metrics = report.metrics.map(
  (packed) => new Metric(packed, columnNamed(packed.name), plottedRuns),
);
export const metricOf = (column) => metrics.find((metric) => metric.column === column);

/** The columns on offer for the table and the axes, settings first. */
export const varying = columns
  .filter(({ name, varies }) => varies && name !== "run" && name !== "status")
  .sort((a, b) => b.isSetting - a.isSetting);

/** A run in the report's own folder is called ".", which says nothing once the file has been mailed. */
export function nameOf(run) {
  const name = cell(run, "run");
  return name === "." ? document.querySelector("h1").textContent : name;
}

/** Its status, and then its marks. */
export const labelsOf = (run) =>
  [
    cell(run, "status"),
    isStep(run) && "step",
    run in report.warnings && "damaged",
    cell(run, "synthetic") && "synthetic",
  ].filter(Boolean);

export const tagsOf = (run) => report.tags[run] ?? [];

const batches = [];

/** What details.py packed of a run. Its sources, stages, steps and layers are numbers in `parts`. */
export function detailsOf(run) {
  const number = Math.floor(run / report.runsInBatch);
  batches[number] ??= JSON.parse(byId(`batch-${number}`).textContent);
  const { parts, ...lists } = batches[number];
  const own = Object.entries(lists).map(([key, list]) => [key, list[run % report.runsInBatch]]);
  return { parts, ...Object.fromEntries(own) };
}
