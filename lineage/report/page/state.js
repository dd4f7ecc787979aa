import { everyRun, metrics } from "./data.js";
import { firstAxes, firstColumns } from "./defaults.js";
import { keepingFocus } from "./focus.js";

/** All that a reader chooses. address.js keeps it in the address. */
export const firstView = {
  metric: metrics[0],
  /** The column that is plotted against the metric. Until one is chosen, it is the one that matters most. */
  setting: undefined,
  axes: firstAxes,
  columns: firstColumns,
  search: "",
  /** A status or a mark, such as "damaged". */
  label: undefined,
  tag: undefined,
  /** For each brushed column, its `Brush`. */
  brushes: new Map(),
  /** Whether runs that differ only in their seed are one row and one curve. */
  acrossSeeds: false,
  /** A column and whether it is `rising`. Until one is chosen, the best run is first. */
  sort: undefined,
  page: 0,
  picked: [],
  /** For each picked run, the number of its colour. */
  colours: [],
  incidental: false,
  smoothing: 0,
  byTime: false,
  opened: undefined,
  /** "dark" or "light". Until one is chosen, it is the system's. */
  theme: undefined,
};

export const state = {
  ...firstView,
  /** The runs that pass the search, the label, the tag and the brushes. */
  kept: everyRun,
  /** The runs and columns that the address names and this report lacks. */
  lacking: [],
  pointed: undefined,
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
  keepingFocus(() => {
    for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
  });
}

export const toggled = (items, item) =>
  items.includes(item) ? items.filter((each) => each !== item) : [...items, item];
