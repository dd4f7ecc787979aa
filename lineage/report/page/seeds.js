// Runs that differ only in their seed. Python found the groups, as it does for `lineage ls --across-seeds`.
import { columns, report } from "./data.js";
import { note } from "./dom.js";
import { state } from "./state.js";
import { brief, meanAndStd, numberOf } from "./values.js";

const groups = new Map(report.seedGroups.flatMap((members) => members.map((run) => [run, members])));

export const hasSeedGroups = groups.size > 0;

export const isFolded = () => state.acrossSeeds && hasSeedGroups;

/** The runs that one row or one curve stands for. */
export const membersOf = (run) => (state.acrossSeeds && groups.get(run)) || [run];

/** The first member of each group that one of these runs is in. */
export const leadersOf = (runs) => (isFolded() ? [...new Set(runs.map((run) => membersOf(run)[0]))] : runs);

export const isShared = (run, column) =>
  membersOf(run).every((member) => column.codeAt(member) === column.codeAt(run));

const seedColumns = columns.filter((column) => column.isSeed);

/** The seed that tells a run from the rest of its group, which may be one of the user's own values. */
export function seedOf(run) {
  const known = seedColumns.filter((column) => column.codeAt(run));
  return (known.find((column) => !isShared(run, column)) ?? known[0])?.at(run);
}

/** Over the members with a finite number. A filter hides whole groups, and never changes a mean. */
export const statistics = (run, column) =>
  meanAndStd(
    membersOf(run)
      .map((member) => numberOf(column.at(member)))
      .filter(Number.isFinite),
  );

/** What a row shows and is sorted by: the value that its members share, or else their mean. */
export function sharedValue(run, column) {
  if (isShared(run, column) || column.name === "run" || column.name === "status") return column.at(run);
  return column.isSeed ? undefined : statistics(run, column).mean;
}

/** What follows a mean: the deviation, and how many members it rests on unless that is all of them. */
export function spread(run, column) {
  const [{ count, std }, all] = [statistics(run, column), membersOf(run).length];
  if (all === 1 || !count || column.isSeed || (column.isSetting && !std && count === all)) return undefined;
  const deviation = std === undefined ? "" : ` ± ${column.text(Number(std.toPrecision(2)))}`;
  return note(deviation, count < all && ` (${brief(count)} of ${all})`);
}
