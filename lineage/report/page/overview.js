import { badge, runLink } from "./badges.js";
import { everyRun, labelsOf, metrics, report } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { state, update, watch } from "./state.js";
import { brief, counted, exact, median, numberOf, whole } from "./values.js";

export function startOverview() {
  const selection = report.where
    ? [` of ${whole(report.total)}, where `, html("code", {}, report.where)]
    : [];
  fill(byId("subtitle"), counted(everyRun.length, "run"), selection, ` · mindlineage ${report.version}`);
  byId("metric-choice").hidden = !metrics.length;
  fill(
    byId("metric"),
    metrics.map(({ column }) => html("option", {}, column.label)),
  );
  byId("metric").addEventListener("change", (event) =>
    update({ metric: metrics[event.target.selectedIndex] }),
  );

  const counts = new Map();
  for (const label of everyRun.flatMap(labelsOf)) counts.set(label, (counts.get(label) ?? 0) + 1);
  const labels = [...counts].sort((a, b) => b[1] - a[1]);
  watch(["metric", "label"], () => {
    fill(
      byId("overview"),
      state.metric && metricTiles(state.metric),
      tile("Status", html("div", { class: "chips" }, labels.map(labelButton))),
    );
  });
}

const tile = (title, ...content) =>
  html("div", { class: "card tile" }, html("h2", { class: "note" }, title), content);

const figure = (value, ...beside) =>
  html("div", { class: "figure" }, html("strong", { title: exact(value) }, brief(value)), beside);

function metricTiles({ column, bestFirst, lowerIsBetter }) {
  if (!bestFirst.length) return tile(column.label, figure(undefined, "no run has a finite value"));
  const [best] = bestFirst;
  if (bestFirst.length === 1) return tile(column.label, figure(column.at(best), runLink(best)));
  const middle = median(bestFirst.map((run) => numberOf(column.at(run))));
  return [
    tile(
      `Best ${column.label} (${lowerIsBetter ? "lowest" : "highest"})`,
      figure(column.at(best), runLink(best)),
    ),
    tile("Median", figure(middle, html("span", { class: "note" }, `of ${counted(bestFirst.length, "run")}`))),
  ];
}

function labelButton([label, count]) {
  const pressed = state.label === label;
  const onclick = () => update({ label: pressed ? undefined : label });
  return button(
    { class: "chip", "data-key": label, "aria-pressed": String(pressed), onclick },
    badge(label),
    whole(count),
  );
}
