// What the table and the axes show at first: the settings that matter, then others that most runs have.
import { columnNamed, metrics, plottedRuns, varying } from "./data.js";
import { grouped } from "./values.js";

const AXES = 7;
const COLUMNS = 8;
const ENOUGH_COLUMNS = 4;
const OTHER_METRICS = 2;
const RUNS_TO_TRUST_TWINS = 30;

const effects = metrics[0]?.effects ?? [];
const twins = new Set(
  plottedRuns.length < RUNS_TO_TRUST_TWINS ? [] : effects.flatMap((effect) => effect.sameAs),
);
const isCommon = (column) => plottedRuns.filter((run) => column.codeAt(run)).length * 2 >= plottedRuns.length;
/** Whether more than a few odd runs differ in it. */
const isSpread = (column) =>
  [...grouped(plottedRuns, (run) => column.codeAt(run)).values()].every(
    ({ length }) => length < 0.8 * plottedRuns.length,
  );
const isCopy = (one, other) => plottedRuns.every((run) => one.at(run) === other.at(run));

// A pipeline's outline is too long for an axis, and its steps have columns of their own.
const isTelling = (column) =>
  column.isSetting &&
  !column.isOutput &&
  !column.repeats &&
  column.hasSeveralValues &&
  isCommon(column) &&
  !twins.has(column.name) &&
  !column.name.endsWith("pipeline");

function firstSettings() {
  const mattering = effects.filter((effect) => effect.share !== null).map(({ name }) => columnNamed(name));
  const telling = varying.filter(isTelling);
  const usual = telling.filter(({ leads, group }) => leads || group === "user");
  const others = usual.length < ENOUGH_COLUMNS ? telling : telling.filter(isSpread);
  const chosen = [];
  for (const column of new Set([...mattering.filter(({ isOutput }) => !isOutput), ...usual, ...others])) {
    if (chosen.length < COLUMNS && !chosen.some((each) => isCopy(each, column))) chosen.push(column);
  }
  return chosen;
}

const settings = firstSettings();
const results = metrics
  .map((metric) => metric.column)
  .filter((column, index) => column.varies && isCommon(column) && (index === 0 || column.inOverviews));

/** The most important setting is next to the metric, which is on the right. */
export const firstAxes = settings.slice(0, AXES).reverse();
export const firstColumns = [...results.slice(0, 1 + OTHER_METRICS), ...settings];
