import { everyRun, metrics } from "./data.js";
import { firstAxes, firstColumns } from "./defaults.js";

export const state = {
  metric: metrics[0],
  /** The column that is plotted against the metric. */
  setting: undefined,
  axes: firstAxes,
  columns: firstColumns,
  search: "",
  /** A status or a mark, such as "damaged". */
  label: undefined,
  /** For each brushed column, the positions on its scale that are kept. */
  brushes: new Map(),
  /** The runs that pass the three filters above. */
  kept: everyRun,
  sort: undefined,
  page: 0,
  picked: [],
  pointed: undefined,
  opened: undefined,
  dark: false,
  width: 0,
};

const watchers = [];

/** Calls `react` now, and after every update that names one of the keys. */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
}

export const toggled = (items, item) =>
  items.includes(item) ? items.filter((each) => each !== item) : [...items, item];
