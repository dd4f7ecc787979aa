// The view lives in the address's fragment, so that it can be reloaded and sent, and Back undoes a change.
// It holds names and values, never positions, so it still fits a report that was written again with more runs.
import { Brush } from "./brush.js";
import { MAX_PICKED } from "./colours.js";
import { cell, columnNamed, everyRun, metricOf, metrics } from "./data.js";
import { firstView, state, update, watch } from "./state.js";

const runName = (run) => cell(run, "run");
// Through URLSearchParams, which replaces what is no Unicode in a name.
const asInAddress = (name) => new URLSearchParams([["name", name]]).get("name");
let runsByName;

/** The names in the address that this report lacks. */
let lacking;

function named(found, name) {
  if (found === undefined && name) lacking.add(name);
  return found;
}

function runNamed(name) {
  runsByName ??= new Map(everyRun.map((run) => [asInAddress(runName(run)), run]));
  return named(runsByName.get(name), name);
}

const columnIn = (name) => named(columnNamed(name), name);

/** From JSON such as ["optimizer", [], "Adam", "SGD"] or ["learning_rate", [0.001, 0.01]]. */
function brushIn(text) {
  try {
    const [name, [...range], ...others] = JSON.parse(text);
    return [columnIn(String(name)), new Brush(range.filter(Number.isFinite), others)];
  } catch {
    return [named(undefined, text)];
  }
}

const known = (items) => [...new Set(items)].filter((item) => item !== undefined);
const within = (text, low, high) => Math.min(high, Math.max(low, Number(text) || low));

const one = (name, write, read) => ({
  names: [name],
  write: (value) => [[name, write(value)]],
  read: (found) => read(found.get(name)),
});
const text = (name) => one(name, String, String);
const flag = (name, word) =>
  one(
    name,
    (isSet) => (isSet ? word : ""),
    (found) => found === word,
  );
const list = (name, write, read, limit) => ({
  names: [name],
  write: (items) => (items.length ? items.map(write) : [""]).map((each) => [name, each]),
  read: (found) => known(found.getAll(name).map(read)).slice(0, limit),
});
const columnList = (name) => list(name, (column) => column.name, columnIn);

/** How each part of the view is written and read. What names nothing in this report is passed over, with a notice. */
const PARTS = {
  metric: {
    names: ["metric", "better"],
    write: ({ column, better }) => [["metric", column.name], ...(better ? [["better", better]] : [])],
    read(found) {
      const name = found.get("metric");
      const metric = name === null ? metrics[0] : named(metricOf(columnNamed(name)), name);
      return ["lower", "higher"].includes(found.get("better")) ? metric?.turned(found.get("better")) : metric;
    },
  },
  setting: one("plot", (column) => column.name, columnIn),
  search: text("search"),
  label: text("status"),
  tag: text("tag"),
  brushes: {
    names: ["brush"],
    write: (brushes) =>
      [...brushes].map(([{ name }, { range, others }]) => [
        "brush",
        JSON.stringify([name, range, ...others]),
      ]),
    read: (found) =>
      new Map(
        found
          .getAll("brush")
          .map(brushIn)
          .filter(([column]) => column),
      ),
  },
  acrossSeeds: flag("across", "seeds"),
  sort: one(
    "sort",
    ({ column, rising }) => `${rising ? "" : "-"}${column.name}`,
    (found) => {
      const column = columnIn(found.replace(/^-/, ""));
      return column && { column, rising: !found.startsWith("-") };
    },
  ),
  page: one(
    "page",
    (page) => page + 1,
    (found) => Math.floor(within(found, 1, everyRun.length)) - 1,
  ),
  picked: list("pick", runName, runNamed, MAX_PICKED),
  colours: one(
    "colours",
    (colours) => colours.join(""),
    (found) => known(found.match(/[0-7]/g)).map(Number),
  ),
  incidental: flag("differences", "all"),
  smoothing: one("smooth", String, (found) => within(found, 0, 0.99)),
  byTime: flag("x", "time"),
  opened: one("open", runName, runNamed),
  axes: columnList("axis"),
  columns: columnList("column"),
  theme: one("theme", String, (found) => ["dark", "light"].find((theme) => theme === found)),
};

const written = (key, value) =>
  value === undefined ? "" : `${new URLSearchParams(PARTS[key].write(value))}`;

/** Their defaults depend on the runs, so an address always states them. */
const ALWAYS_WRITTEN = ["metric", "axes", "columns"];

function fragment() {
  const isWritten = (key) =>
    ALWAYS_WRITTEN.includes(key) || written(key, state[key]) !== written(key, firstView[key]);
  return Object.keys(PARTS)
    .filter(isWritten)
    .map((key) => written(key, state[key]))
    .filter(Boolean)
    .join("&");
}

/** The fragment of the view that the present entry of the history stands for. */
let recorded;
let isPointerDown = false;
/** The field whose further keystrokes belong to the present entry. */
let typingIn;

function readAddress() {
  const found = new URLSearchParams(location.hash.slice(1));
  lacking = new Set();
  const view = Object.entries(PARTS).map(([key, { names, read }]) => {
    const value = names.some((name) => found.has(name)) ? read(found) : undefined;
    return [key, value ?? firstView[key]];
  });
  update(Object.fromEntries(view.filter(([key, value]) => written(key, value) !== written(key, state[key]))));
  update({ lacking: [...lacking] });
  [recorded, typingIn] = [fragment(), undefined];
}

/** A drag is one entry of the history, and so is all that is typed in a field at one go. */
function writeAddress() {
  const now = fragment();
  if (isPointerDown || now === recorded) return;
  const field =
    document.activeElement?.matches("[type=range], [role=slider], #search") && document.activeElement;
  const address = `${location.href.split("#")[0]}#${now}`;
  history[field && field === typingIn ? "replaceState" : "pushState"](null, "", address);
  [recorded, typingIn] = [now, field];
  update({ lacking: [] });
}

export function startAddress() {
  readAddress();
  addEventListener("popstate", readAddress);
  watch(Object.keys(PARTS), () => queueMicrotask(writeAddress));
  addEventListener("pointerdown", ({ target }) => {
    typingIn = undefined;
    isPointerDown = Boolean(target.closest?.(".track, [type=range]"));
  });
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, () => {
      isPointerDown = false;
      writeAddress();
    });
  }
}
