import { runLink, swatch } from "./badges.js";
import { MAX_PICKED, pickedColour } from "./colours.js";
import { drawCurves } from "./curves.js";
import { nameOf } from "./data.js";
import { differencesOf } from "./differences.js";
import { button, byId, fill, html } from "./dom.js";
import { valueText } from "./fields.js";
import { chip } from "./filter.js";
import { state, toggled, update, watch } from "./state.js";
import { counted } from "./values.js";

export function startComparison() {
  byId("unpick").addEventListener("click", () => update({ picked: [] }));
  byId("incidental").addEventListener("change", drawDifferences);
  watch(["picked", "width"], () => {
    const { picked } = state;
    const jump = button(
      { class: "link", onclick: () => byId("comparison").scrollIntoView() },
      "see the comparison",
    );
    const hint = [
      `${counted(picked.length, "run")} picked${picked.length < MAX_PICKED ? "" : ", the most that fit"}: `,
      jump,
    ];
    fill(byId("picking"), picked.length > 1 ? hint : "Tick two or more runs to compare them.");
    byId("comparison").hidden = !picked.length;
    const unpick = (run) => () => update({ picked: toggled(picked, run) });
    fill(
      byId("picked"),
      picked.map((run) => chip(run, nameOf(run), unpick(run), swatch(pickedColour(run)))),
    );
    drawCurves(byId("curves"), picked, pickedColour);
    drawDifferences();
  });
}

function drawDifferences() {
  const { picked } = state;
  const say = (text) => fill(byId("differences"), html("p", { class: "note" }, text));
  if (picked.length < 2) return say("Tick another run to see what differs.");
  const found = differencesOf(picked).filter((each) => byId("incidental").checked || !each.incidental);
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
  const names = picked.map((run) => html("th", { scope: "col" }, swatch(pickedColour(run)), runLink(run)));
  fill(
    byId("differences"),
    !known.length && html("p", { class: "note" }, "These runs differ in nothing that they all recorded."),
    html(
      "table",
      { class: "differences", style: { "--runs": picked.length } },
      html("thead", {}, html("tr", {}, html("td", {}), names)),
      sections,
    ),
  );
}

function row({ name, change, values }) {
  const isStep = change !== "changed" && change !== "unknown";
  const cell = (value) => {
    if (value === undefined) return html("td", { class: "note" }, change === "unknown" ? "unknown" : "–");
    return html("td", {}, isStep ? `step ${value}` : valueText(value));
  };
  return html(
    "tr",
    { "data-name": name, "data-change": change },
    html(
      "th",
      { scope: "row" },
      name,
      isStep && html("span", { class: "badge", "data-label": change }, change),
    ),
    values.map(cell),
  );
}
