// The top of the page: the metric and its direction, the best run, the statuses, and reasons for doubt.
import { badge, epochNote, MEANINGS, runLink, tagMark } from "./badges.js";
import { picker } from "./chooser.js";
import {
  cell,
  columnNamed,
  everyRun,
  isPlotted,
  labelsOf,
  metricOf,
  metrics,
  report,
  tagsOf,
} from "./data.js";
import { button, byId, fill, html, note, notice, toggle } from "./dom.js";
import { filterBy, isFiltered } from "./filter.js";
import { isFolded, leadersOf, membersOf, spread, statistics } from "./seeds.js";
import { state, update, watch } from "./state.js";
import { sort } from "./table.js";
import { brief, counted, digitsFor, exact, grouped, median, numberOf, sortedBy, whole } from "./values.js";

const MAX_METRICS_IN_MENU = 30;
const MAX_TAGS = 30;
const MAX_DATASETS = 6;
const MAX_TIES = 3;

export function startOverview() {
  const selection = report.where
    ? [` of ${whole(report.total)}, where `, html("code", {}, report.where)]
    : [];
  fill(byId("subtitle"), counted(everyRun.length, "run"), selection, ` · mindlineage ${report.version}`);
  startMetricChoice();

  const counts = (items) => [...grouped(items, (item) => item)].sort((a, b) => b[1].length - a[1].length);
  const [labels, tags] = [
    counts(everyRun.flatMap(labelsOf)),
    counts(everyRun.flatMap(tagsOf)).slice(0, MAX_TAGS),
  ];
  fill(
    byId("meanings"),
    labels.map(([label]) => [html("dt", {}, badge(label)), html("dd", {}, MEANINGS[label])]),
  );
  watch(["label", "tag"], () =>
    fill(byId("labels"), labels.map(filterButton("label", badge)), tags.map(filterButton("tag", tagMark))),
  );
  watch(["metric", "acrossSeeds", "kept"], () =>
    fill(byId("scores"), state.metric && metricTiles(state.metric)),
  );
  watch(["metric", "acrossSeeds", "sort", "kept", "lacking"], () =>
    fill(byId("doubts"), state.lacking.length > 0 && lackingNotice(), state.metric && doubts(state.metric)),
  );
}

function startMetricChoice() {
  const isLong = metrics.length > MAX_METRICS_IN_MENU;
  const choices = metrics.map(({ column }) => column);
  byId("metric-choice").hidden = isLong || !metrics.length;
  byId("metric-search").hidden = !isLong;
  if (isLong) picker(byId("metric-search"), "metric", choices, (column) => judgeBy(metricOf(column)));
  else
    fill(
      byId("metric"),
      choices.map(({ label }) => html("option", {}, label)),
    );
  byId("metric").addEventListener("change", (event) => judgeBy(metrics[event.target.selectedIndex]));
  watch(["metric"], drawMetricChoice);
}

const lackingNotice = () =>
  notice("doubt", "Not the view that was shared", `This report lacks ${state.lacking.join(", ")}.`);

/** A metric that was brushed stays as an axis, so that its brush can still be seen and moved. */
function judgeBy(metric) {
  const { column } = state.metric;
  if (column === metric.column) return;
  const stays = state.brushes.has(column) && !state.axes.includes(column);
  update({
    metric,
    axes: stays ? [...state.axes, column] : state.axes,
    setting: undefined,
    sort: undefined,
    page: 0,
  });
}

function drawMetricChoice() {
  const { metric } = state;
  if (!metric) return;
  byId("metric").selectedIndex = metrics.indexOf(metricOf(metric.column));
  fill(byId("metric-search").firstElementChild, `Metric: ${metric.column.label}`);
  const turn = (better) =>
    better !== metric.better && update({ metric: metric.turned(better), sort: undefined, page: 0 });
  const choice = (better, text) => toggle(better, metric.better === better, () => turn(better), text);
  fill(byId("direction"), choice("higher", "Higher is better"), choice("lower", "Lower is better"));
}

const tile = (title, ...content) =>
  html("div", { class: "card tile" }, html("h2", { class: "note" }, title), content);

const figure = (value, digits, ...beside) =>
  html("div", { class: "figure" }, html("strong", { title: exact(value) }, brief(value, digits)), beside);

function metricTiles(metric) {
  const { column, lowerIsBetter, better } = metric;
  const score = (run) => (isFolded() ? statistics(run, column).mean : numberOf(column.at(run)));
  const shown = new Set(leadersOf(state.kept));
  const all = isFolded() ? sortedBy(leadersOf(metric.bestFirst), score, lowerIsBetter) : metric.bestFirst;
  const ranked = all.filter((run) => shown.has(run));
  const among = isFiltered() ? " in the filter" : "";
  if (!ranked.length)
    return tile(column.label, figure(undefined, undefined, `no run${among} has a finite value`));
  const [best, middle] = [ranked[0], median(ranked.map(score))];
  const digits = digitsFor(ranked.slice(0, 3).map(score));
  const members = membersOf(best);
  const unfinished = new Set(
    members
      .flatMap(labelsOf)
      .filter((label) => !["completed", "unknown", "step", "synthetic"].includes(label)),
  );
  const first = figure(
    score(best),
    digits,
    spread(best, column),
    runLink(best),
    members.length > 1 && note(`and ${counted(members.length - 1, "other seed")}`),
    epochNote(metric, members),
    [...unfinished].map(badge),
  );
  const tie = tieNote(ranked.filter((run) => run !== best && isClose(score(run), score(best))));
  const peak = !isFolded() && peakNote(metric, score(best));
  const name = `${members.length > 1 || (isFolded() && ranked.length > 1) ? "mean " : ""}${column.label}${among}`;
  if (ranked.length === 1) return tile(name, first, peak);
  return [
    tile(
      better ? `Best ${name} (${lowerIsBetter ? "lowest" : "highest"})` : `Highest ${name}`,
      first,
      tie,
      peak,
    ),
    tile(
      `Median${among}`,
      figure(middle, digits, note(`of ${counted(ranked.length, isFolded() ? "group" : "run")}`)),
    ),
  ];
}

/** Equal means may differ in their last digits, by the order in which they were summed. */
const isClose = (one, other) => Math.abs(one - other) <= 4 * Number.EPSILON * Math.abs(one);

/** The other runs, or groups, that have the very same value as the first. */
function tieNote(tied) {
  const links = tied.slice(0, MAX_TIES).map((run, place) => [place > 0 && ", ", runLink(run, "aside")]);
  const rest = tied.length > MAX_TIES && ` and ${whole(tied.length - MAX_TIES)} more`;
  return tied.length > 0 && html("p", { class: "note tie" }, "Tied with ", links, rest, ".");
}

/** Where some run was better at an earlier epoch than any is by the metric itself. */
function peakNote({ column, curve, lowerIsBetter }, best) {
  const side = lowerIsBetter ? "min" : "max";
  const peaks = columnNamed(`${side}.${curve}`);
  if (!peaks || (column.field !== "metrics" && column.name !== "loss")) return undefined;
  const sign = lowerIsBetter ? -1 : 1;
  const run = state.kept
    .filter(isPlotted)
    .reduce(
      (top, each) => (sign * numberOf(peaks.at(each)) > sign * (peaks.at(top) ?? best) ? each : top),
      -1,
    );
  const [value, epoch] = [peaks.at(run), cell(run, `${side}_epoch.${curve}`)];
  if (run < 0 || !(sign * value > sign * best)) return undefined;
  const when = epoch === undefined ? "Earlier" : `At epoch ${epoch}`;
  return html(
    "p",
    { class: "note peak" },
    `${when}, `,
    runLink(run, "aside"),
    ` had ${brief(value, digitsFor([value, best]))}.`,
  );
}

function doubts(metric) {
  const { label } = metric.column;
  return [
    !metric.better &&
      notice(
        "doubt",
        "Direction not known",
        `The name ${label} does not say whether higher or lower is better. Choose at the top of the page.`,
      ),
    [...new Set([metricOf(metric.column), metricOf(sort().column)])].map(
      (each) => each?.data && unfair(each),
    ),
    isFolded() &&
      metric.tooClose &&
      notice(
        "doubt",
        "Too close to tell",
        `${isFiltered() ? "Without the filter, the" : "The"} first two groups are too close in ${label}, or have too few seeds.`,
      ),
  ];
}

function unfair({ column, data }) {
  const named = data
    .slice(0, MAX_DATASETS)
    .map(([dataset, count]) => `${dataset} (${counted(count, "run")})`);
  const rest = data.length > MAX_DATASETS ? `, and ${whole(data.length - MAX_DATASETS)} more` : "";
  return notice(
    "doubt",
    "Not a fair ranking",
    `${column.label} was measured on different data: ${named.join(", ")}${rest}.`,
    isFiltered() && " This counts all runs, and not only those in the filter.",
  );
}

const filterButton =
  (key, mark) =>
  ([value, { length }]) => {
    const pressed = state[key] === value;
    const onclick = () => filterBy({ [key]: pressed ? undefined : value });
    return button(
      { class: "chip", "data-key": `${key} ${value}`, "aria-pressed": String(pressed), onclick },
      mark(value),
      whole(length),
    );
  };
