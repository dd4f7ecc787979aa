// What differs between runs. The twin of lineage/query/diff.py: a test holds the two to the same answers.
import { tracksOf } from "./alignment.js";
import { columnNamed, columns, parameterValue, partAt, report } from "./data.js";

const DIGESTS = ["train_dataset_digest", "valid_dataset_digest"];

const allSame = (codes) => codes.every((code) => code === codes[0]);
const factsOf = (run) => partAt(report.facts[run]);
const has = (run, name) => Boolean(columnNamed(name)?.codeAt(run));

/** Each has a group, a name, a change, a value for each run, and whether it is incidental. */
export function differencesOf(runs) {
  return [
    ...fields(runs),
    ...missingDigests(runs),
    ...steps("pipeline", runs),
    ...steps("valid_pipeline", runs),
  ]
    .map((found) => ({ ...found, incidental: isIncidental(found, runs) }))
    .sort((a, b) => report.groups.indexOf(a.group) - report.groups.indexOf(b.group));
}

function* fields(runs) {
  for (const column of columns) {
    const { name, group, field } = column;
    const known = runs.filter((run) => partAt(factsOf(run).complete).includes(field));
    const changed = !allSame(known.map((run) => column.codeAt(run)));
    if (known.some((run) => has(run, name)) && (changed || known.length < runs.length)) {
      const values = runs.map((run) => (known.includes(run) ? column.at(run) : undefined));
      yield { group, name, change: changed ? "changed" : "unknown", values };
    }
  }
}

// Equal paths must not pass for equal data.
function missingDigests(runs) {
  const isMissing = (name) =>
    runs.every((run) => !has(run, name) && has(run, name.replace("digest", "path")));
  const values = runs.map(() => undefined);
  return DIGESTS.filter(isMissing).map((name) => ({ group: "data", name, change: "unknown", values }));
}

function isIncidental({ name, group }, runs) {
  const key = group === "pipeline" ? name.replace(/\..*\./s, ".") : name;
  const essences = runs.map((run) => new Map(partAt(factsOf(run).essences)).get(key));
  return columnNamed(name)?.isIncidental || (essences[0] !== undefined && allSame(essences));
}

function* steps(name, runs) {
  const all = runs.map((run) => factsOf(run).pipelines[name]?.map(partAt));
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
    .filter((key) => !allSame(present.map((each) => each.get(key))))
    .map((key) => [key, params.map((each) => parameterValue(each?.get(key)))]);
}
