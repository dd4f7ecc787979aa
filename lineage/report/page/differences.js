// What differs between runs. The twin of lineage/query/diff.py: a test holds the two to the same answers.
import { tracksOf } from "./alignment.js";
import { columnNamed, columns, detailsOf, report } from "./data.js";
import { layerDifferences } from "./layer-differences.js";

const allSame = (tokens) => tokens.every((token) => token === tokens[0]);
const fieldOf = (name) => name.split(".")[0];
const has = (name) => (facts) => facts.tokenAndValue(name).length > 0;

/** Values that are only compared come as tokens, which are equal where `diff` calls the values the same. */
function factsOf(run) {
  const { facts, layers, parts } = detailsOf(run);
  const { complete, essences, pipelines, extras, details } = parts[facts];
  const others = new Map(parts[extras].map(([name, ...tokenAndValue]) => [name, tokenAndValue]));
  const layerAt = (place) => ({ ...parts[place], inner: () => parts[place].children.map(layerAt) });
  const isRecorded = (column) => column?.isCompared && parts[complete].includes(column.field);
  const inColumn = (column) =>
    isRecorded(column) && column.codeAt(run) ? [column.codeAt(run), column.at(run)] : [];
  return {
    complete: parts[complete],
    essences: new Map(parts[essences]),
    extras: [...others.keys()],
    tokenAndValue: (name) => others.get(name) ?? inColumn(columnNamed(name)),
    stepsOf: (name) => parts[pipelines[name]]?.map((step) => parts[step]),
    layers: layers.map(layerAt),
    details: (everything) =>
      new Map(parts[details[Number(everything)]].map(([name, ...rest]) => [name, rest])),
  };
}

/** Each has a group, a name, a change and a value for each run. `everything` adds times, hosts and outputs. */
export function differencesOf(runs, everything) {
  const facts = runs.map(factsOf);
  const found = [...fields(facts), ...steps("pipeline", facts), ...steps("valid_pipeline", facts)];
  return [
    ...found.filter((each) => everything || !(isIncidental(each, facts) || isRepetition(each, facts))),
    ...layers(facts.map((each) => each.layers)),
    ...details(facts.map((each) => each.details(everything))),
  ].sort((a, b) => report.groups.indexOf(a.group) - report.groups.indexOf(b.group));
}

function* layers(trees) {
  const [group, known] = ["hyperparameters", trees.filter(({ length }) => length)];
  if (known.length && known.length < trees.length)
    yield { group, name: "layers", change: "unknown", values: trees.map((each) => each[0]?.type) };
  for (const [name, texts] of layerDifferences(known)) {
    const change = texts.includes(undefined) ? (texts[0] === undefined ? "added" : "removed") : "changed";
    yield { group, name, change, values: trees.map((each) => texts[known.indexOf(each)]) };
  }
}

/** An entry without a value was not recorded, while a run without the entry has no such thing. */
function* details(all) {
  for (const [name, [group]] of new Map(all.flatMap((each) => [...each]))) {
    const entries = all.map((each) => each.get(name));
    const known = entries.filter((entry) => entry?.length !== 1).map((entry) => entry?.[1]);
    const values = entries.map((entry) => entry?.[2]);
    if (!allSame(known) || known.length < all.length)
      yield { group, name, change: allSame(known) ? "unknown" : "changed", values };
  }
}

function* fields(facts) {
  const recorded = [...columns.map(({ name }) => name), ...facts.flatMap(({ extras }) => extras)];
  // Equal paths must not pass for equal data, so a digest that no run has is listed too.
  const digests = Object.entries(report.fields).filter(
    ([name, { content }]) => content && facts.every(has(name)),
  );
  const names = [
    ...recorded.filter((name) => facts.some(has(name))),
    ...digests.map(([, { content }]) => content),
  ];
  for (const name of new Set(names)) {
    if (fieldOf(name) === "evaluations" && isSameWhereEvaluated(name, names, facts)) continue;
    const { group } = report.fields[fieldOf(name)];
    const known = facts.filter(({ complete }) => complete.includes(fieldOf(name)));
    const compared = name === "max_learning_rate" ? peakRate : (each) => each.tokenAndValue(name);
    const changed = !allSame(known.map((each) => compared(each)[0]));
    if (group !== "pipeline" && (changed || known.length < facts.length)) {
      const values = facts.map((each) => compared(each)[1]);
      yield { group, name, change: changed ? "changed" : "unknown", values };
    }
  }
}

/** A constant rate is its own peak. A SummaryCollector's run has no status, and may hide a schedule. */
function peakRate(facts) {
  const isConstant = has("status")(facts) && !has("schedule")(facts) && !has("max_learning_rate")(facts);
  const [, value] = facts.tokenAndValue(isConstant ? "learning_rate" : "max_learning_rate");
  return [JSON.stringify(value), value];
}

/** That a run has no evaluation of this name shows in its scores. */
function isSameWhereEvaluated(name, names, facts) {
  const siblings = names.filter((other) => other.startsWith(name.replace(/[^.]*$/, "")));
  const evaluated = facts.filter((each) => siblings.some((other) => has(other)(each)));
  return allSame(evaluated.map((each) => each.tokenAndValue(name)[0]));
}

function isIncidental({ name, group }, facts) {
  const key = group === "pipeline" ? name.replace(/\..*\./s, ".") : name;
  const essences = facts.map((each) => each.essences.get(key));
  return report.fields[fieldOf(name)].isIncidental || (essences[0] !== undefined && allSame(essences));
}

/** Of a score's extremes only the best is told, and only where that is not also its last value. */
function isRepetition({ name }, facts) {
  const { extreme } = columnNamed(name) ?? {};
  const [own, other] = extreme
    ? [extreme.column, lastOf(extreme, facts)]
    : [name, report.fields[fieldOf(name)].repeats];
  const repeats = (each) => {
    const [value, repeated] = [own, other].map((column) => JSON.stringify(each.tokenAndValue(column)[1]));
    return value === undefined || value === repeated;
  };
  return extreme?.isWorst || (other && facts.every(repeats));
}

/** The curve `eval_loss` may be that of a score called `loss`. */
const lastOf = ({ last }, facts) =>
  facts.some(has(last)) ? last : last.replace("metrics.eval_", "metrics.");

function* steps(name, facts) {
  const all = facts.map((each) => each.stepsOf(name));
  const known = all.filter(Boolean);
  const difference = (label, change, values) => ({
    group: "pipeline",
    name: label,
    change,
    values: all.map((each) => values[known.indexOf(each)]),
  });
  if (!known.length) return;
  if (known.length < all.length) {
    yield difference(
      name,
      "unknown",
      known.map((each) => each.map((step) => step.kind).join(" > ")),
    );
  }
  for (const { label, places, moved } of tracksOf(known)) {
    const fromOne = places.map((place) => (place === undefined ? place : place + 1));
    if (places.includes(undefined))
      yield difference(`${name}.${label}`, fromOne[0] ? "removed" : "added", fromOne);
    if (moved) yield difference(`${name}.${label}`, "moved", fromOne);
    for (const [key, values] of changedParameters(places.map((place, index) => known[index][place]))) {
      yield difference(`${name}.${label}.${key}`, "changed", values);
    }
  }
}

function changedParameters(track) {
  const params = track.map((step) => step && new Map(step.params));
  const present = params.filter(Boolean);
  return [...new Set(present.flatMap((each) => [...each.keys()]))]
    .sort()
    .filter((key) => !allSame(present.map((each) => each.get(key)?.[0])))
    .map((key) => [key, params.map((each) => each?.get(key)?.[1])]);
}
