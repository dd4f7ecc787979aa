import { runLink, runName, swatch } from "./badges.js";
import { codeDifferences } from "./code-differences.js";
import { MAX_PICKED, pick, pickedColour } from "./colours.js";
import { drawCurves } from "./curves.js";
import { nameOf, report } from "./data.js";
import { differencesOf } from "./differences.js";
import { button, byId, fill, html, note, wrappable } from "./dom.js";
import { valueText } from "./fields.js";
import { chip } from "./filter.js";
import { drawResources } from "./resources.js";
import { membersOf } from "./seeds.js";
import { state, toggled, update, watch } from "./state.js";
import { firstRows } from "./table.js";
import { brief, counted, digitsFor, exact } from "./values.js";

const FIRST_ROWS = 5;

export function startComparison() {
  byId("unpick").addEventListener("click", () => pick([]));
  byId("incidental").addEventListener("change", ({ target }) => update({ incidental: target.checked }));
  watch(["incidental"], () => {
    byId("incidental").checked = state.incidental;
  });
  watch(["picked", "colours", "acrossSeeds", "width"], () => {
    const { picked } = state;
    fill(byId("picking"), picked.length > 1 ? hintWithPicks() : hintWithoutPicks());
    byId("comparison").hidden = !picked.length;
    const unpick = (run) => () => pick(toggled(picked, run));
    const others = (run) => membersOf(run).length > 1 && note(` +${membersOf(run).length - 1}`);
    fill(
      byId("picked"),
      picked.map((run) =>
        chip(
          run,
          nameOf(run),
          unpick(run),
          swatch(pickedColour(run)),
          html("span", {}, runName(run), others(run)),
        ),
      ),
    );
    drawCurves(
      byId("curves"),
      picked.map((run) => ({ runs: membersOf(run), colour: pickedColour(run) })),
    );
    drawResources(
      byId("resources"),
      picked.map((run) => ({ run, colour: pickedColour(run) })),
    );
  });
  watch(["picked", "colours", "incidental", "acrossSeeds"], drawDifferences);
  watch(["picked"], () => fill(byId("code"), report.code && codeDifferences(state.picked)));
}

function goToComparison() {
  byId("comparison").scrollIntoView();
  byId("comparison-title").focus({ preventScroll: true });
}

const hintWithPicks = () => [
  `${counted(state.picked.length, "run")} picked${state.picked.length < MAX_PICKED ? "" : ", the most that fit"}: `,
  button({ class: "aside", "data-key": "compare", onclick: goToComparison }, "see the comparison"),
];

function hintWithoutPicks() {
  const onclick = () => {
    pick(firstRows(FIRST_ROWS));
    goToComparison();
  };
  return [
    "Tick runs to compare them, or ",
    button({ class: "aside", "data-key": "compare", onclick }, "compare the first rows"),
    ".",
  ];
}

function drawDifferences() {
  const { picked } = state;
  const say = (text) => fill(byId("differences"), html("p", { class: "note" }, text));
  if (picked.length < 2) return say("Tick another run to see what differs.");
  const found = differencesOf(picked, state.incidental);
  if (!found.length) return say("These runs differ in nothing.");
  const heading = ({ group, change }) => (change === "unknown" ? "not recorded by every run" : group);
  const known = found.filter(({ change }) => change !== "unknown");
  const sections = [...new Set([...known, ...found].map(heading))].map((title) =>
    html(
      "tbody",
      {},
      html("tr", {}, html("th", { class: "group", scope: "rowgroup", colspan: picked.length + 1 }, title)),
      found.filter((each) => heading(each) === title).map(row),
    ),
  );
  const names = picked.map((run) =>
    html("th", { scope: "col" }, html("div", { class: "named" }, swatch(pickedColour(run)), runLink(run))),
  );
  fill(
    byId("differences"),
    picked.some((run) => membersOf(run).length > 1) &&
      html("p", { class: "note" }, "These values are of one run from each group. They are not means."),
    !known.length && html("p", { class: "note" }, "These runs differ in nothing that they all recorded."),
    html(
      "table",
      { class: "differences", style: { "--runs": picked.length } },
      html("thead", {}, html("tr", {}, html("td", {}), names)),
      sections,
    ),
    !report.code &&
      known.some(({ name }) => name.startsWith("files.")) &&
      html("p", { class: "note" }, "To see the lines that differ, write the report with --code."),
  );
}

function row({ group, name, change, values }) {
  const isMarked = change !== "changed" && change !== "unknown";
  const isStep = isMarked && group === "pipeline";
  const rounded = (value) => brief(value, digitsFor(values));
  const isRounded = group === "results" && new Set(values.map(rounded)).size === new Set(values).size;
  const cell = (value) => {
    if (value === undefined) return html("td", { class: "note" }, change === "unknown" ? "unknown" : "–");
    if (isRounded && Number.isFinite(value)) return html("td", { title: exact(value) }, rounded(value));
    return html("td", {}, isStep ? `step ${value}` : valueText(value));
  };
  return html(
    "tr",
    { "data-name": name, "data-change": change },
    html(
      "th",
      { scope: "row" },
      wrappable(name),
      isMarked && html("span", { class: "badge", "data-label": change }, change),
    ),
    values.map(cell),
  );
}
