// The view lives in the address's fragment, so that it can be reloaded and sent, and Back undoes a change.
// Runs and columns go by name, so an address still fits a report that was written again with more runs.
import { MAX_PICKED } from "./colours.js";
import { cell, columnNamed, everyRun, metricOf, metrics } from "./data.js";
import { firstView, state, update, watch } from "./state.js";

const runName = (run) => cell(run, "run");
// Through URLSearchParams, which replaces what is no Unicode in a name.
const asInAddress = (name) => new URLSearchParams([["name", name]]).get("name");
let runsByName;

function runNamed(name) {
  runsByName ??= new Map(everyRun.map((run) => [asInAddress(runName(run)), run]));
  return runsByName.get(name);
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
const columnList = (name) => list(name, (column) => column.name, columnNamed);

/** How each part of the view is written and read. What names nothing in this report is passed over. */
const PARTS = {
  metric: {
    names: ["metric", "better"],
    write: ({ column, isTurned, better }) => [
      ["metric", column.name],
      ...(isTurned ? [["better", better]] : []),
    ],
    read(found) {
      const metric = found.has("metric") ? metricOf(columnNamed(found.get("metric"))) : metrics[0];
      return ["lower", "higher"].includes(found.get("better")) ? metric?.turned(found.get("better")) : metric;
    },
  },
  setting: one("plot", (column) => column.name, columnNamed),
  search: text("search"),
  label: text("status"),
  tag: text("tag"),
  brushes: {
    names: ["brush"],
    write: (brushes) => [...brushes].map(([column, ends]) => ["brush", [column.name, ...ends].join("*")]),
    read(found) {
      const brushes = found.getAll("brush").map((each) => /^(.*)\*([^*]+)\*([^*]+)$/s.exec(each) ?? []);
      const entries = brushes.map(([, name, ...ends]) => [
        columnNamed(name),
        ends.map((end) => within(end, 0, 1)),
      ]);
      return new Map(entries.filter(([column]) => column));
    },
  },
  acrossSeeds: flag("across", "seeds"),
  sort: one(
    "sort",
    ({ column, rising }) => `${rising ? "" : "-"}${column.name}`,
    (found) => {
      const column = columnNamed(found.replace(/^-/, ""));
      return column && { column, rising: !found.startsWith("-") };
    },
  ),
  page: one(
    "page",
    (page) => page + 1,
    (found) => Math.floor(within(found, 1, everyRun.length)) - 1,
  ),
  picked: list("pick", runName, runNamed, MAX_PICKED),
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

function fragment() {
  const changed = Object.keys(PARTS).filter(
    (key) => written(key, state[key]) !== written(key, firstView[key]),
  );
  return changed.map((key) => written(key, state[key])).join("&");
}

/** The fragment of the view that the present entry of the history stands for. */
let recorded;
let isPointerDown = false;
/** The field whose further keystrokes belong to the present entry. */
let typingIn;

function readAddress() {
  const found = new URLSearchParams(location.hash.slice(1));
  const view = Object.entries(PARTS).map(([key, { names, read }]) => {
    const value = names.some((name) => found.has(name)) ? read(found) : undefined;
    return [key, value ?? firstView[key]];
  });
  update(Object.fromEntries(view.filter(([key, value]) => written(key, value) !== written(key, state[key]))));
  [recorded, typingIn] = [fragment(), undefined];
}

/** A drag is one entry of the history, and so is all that is typed in a field at one go. */
function writeAddress() {
  const now = fragment();
  if (isPointerDown || now === recorded) return;
  const field =
    document.activeElement?.matches("[type=range], [role=slider], #search") && document.activeElement;
  const address = location.href.split("#")[0] + (now && `#${now}`);
  history[field && field === typingIn ? "replaceState" : "pushState"](null, "", address);
  [recorded, typingIn] = [now, field];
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
