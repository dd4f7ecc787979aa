// Fields as lists of names and values: those of one run, and those that all runs share.
import { columns, everyRun, plottedRuns, report } from "./data.js";
import { byId, html, wrappable } from "./dom.js";
import { clipped, exact } from "./values.js";

const LONG_TEXT = 200;
const DIGEST = /^((?:sha256:)?[0-9a-f]{12})(?:[0-9a-f]{28}|[0-9a-f]{52})$/;
const LONG_FAMILY = 12;
const SHOWN_ELSEWHERE = ["run", "status", "kind", "synthetic", "unseen"];
const WITH_UNITS = ["bytes", "duration"];

export function startConstants() {
  const constants = columns.filter(
    ({ name, usedCodes }) => usedCodes.length === 1 && usedCodes[0] && !SHOWN_ELSEWHERE.includes(name),
  );
  byId("constants").hidden = plottedRuns.length < 2 || !constants.length;
  if (plottedRuns.length < everyRun.length) byId("constants-title").append(" but the steps");
  byId("constants").append(fieldGroups(constants, plottedRuns[0]));
}

export function valueText(value) {
  const text = value === "" ? '""' : exact(value);
  const short = DIGEST.exec(text)?.[1] ?? (text.length > LONG_TEXT && clipped(text, LONG_TEXT / 2));
  return short ? html("details", { class: "long" }, html("summary", {}, short), text) : text;
}

export function fieldGroups(chosen, run) {
  const known = chosen.filter((column) => column.codeAt(run) && !SHOWN_ELSEWHERE.includes(column.name));
  const groups = report.groups.map((group) => [group, known.filter((column) => column.group === group)]);
  return html(
    "div",
    { class: "groups" },
    groups.map(
      ([group, members]) =>
        members.length > 0 && html("section", {}, html("h3", {}, group), lists(members, run)),
    ),
  );
}

function lists(members, run) {
  const list = (some) =>
    html(
      "dl",
      {},
      some.map((column) => [
        html("dt", { title: column.name }, wrappable(column.label)),
        WITH_UNITS.includes(column.shown)
          ? html("dd", { title: exact(column.at(run)) }, column.text(column.at(run)))
          : html("dd", {}, valueText(column.at(run))),
      ]),
    );
  const families = [...new Set(members.map((column) => column.field))].map((name) =>
    members.filter((c) => c.field === name),
  );
  const folded = families.filter((family) => family.length > LONG_FAMILY);
  return [
    list(families.filter((family) => !folded.includes(family)).flat()),
    folded.map((family) =>
      html("details", {}, html("summary", {}, `${family[0].field} (${family.length})`), list(family)),
    ),
  ];
}
