// Parallel coordinates.
import { axis, showBrushes } from "./axis.js";
import { chooser } from "./chooser.js";
import { gradient, pickedColour } from "./colours.js";
import { isPlotted, plottedRuns, varying } from "./data.js";
import { byId, fill, html, svg } from "./dom.js";
import { isFiltered } from "./filter.js";
import { drawLines, MAX_LINES, pointsOf } from "./lines.js";
import { pathThrough } from "./plot.js";
import { state, watch } from "./state.js";
import { whole } from "./values.js";

const MIN_SPACING = 110;
/** Room for the labels of the last axis. */
const RIGHT_MARGIN = 36;
const MAX_AXES = 30;
const LAYOUT = ["axes", "metric", "dark", "width"];
let layout;

export function startParallel() {
  chooser(byId("axis-choice"), "axes", varying, MAX_AXES, (axes) => {
    const stays = ([column]) => axes.includes(column) || column === state.metric?.column;
    return { brushes: new Map([...state.brushes].filter(stays)) };
  });
  watch(LAYOUT, layOut);
  // Where not all axes fit, the last ones matter most.
  byId("lines").parentElement.scrollLeft = byId("lines").scrollWidth;
  watch([...LAYOUT, "brushes"], showBrushes);
  watch([...LAYOUT, "kept"], drawKept);
  watch([...LAYOUT, "picked", "colours", "pointed"], drawMarked);
}

function layOut() {
  const metric = state.metric?.column;
  const columns = [...state.axes.filter((column) => column !== metric), ...(metric ? [metric] : [])];
  byId("parallel").hidden = !varying.length || plottedRuns.length < 2;
  byId("lines").style.minWidth = `${columns.length * MIN_SPACING + RIGHT_MARGIN}px`;
  const spacing = (byId("lines").clientWidth - RIGHT_MARGIN) / columns.length;
  const axes = columns.map((column, index) => ({ column, x: Math.round((index + 0.5) * spacing) }));
  layout = { axes, height: byId("axes").clientHeight };
  fill(
    byId("axes"),
    axes.map(({ column, x }) => axis(column, x, spacing)),
  );
  fill(
    byId("legend"),
    metric && [state.metric.ends[1], html("i", { style: { background: gradient() } }), state.metric.ends[0]],
  );
  drawLines(byId("all-lines"), plottedRuns, layout);
}

function drawKept() {
  const kept = state.kept.filter(isPlotted);
  byId("all-lines").classList.toggle("faded", isFiltered());
  drawLines(byId("kept-lines"), isFiltered() ? kept : [], layout);
  const sample = `Showing ${whole(MAX_LINES)} of ${whole(kept.length)} lines, evenly by rank.`;
  fill(byId("sample"), kept.length > MAX_LINES && sample);
}

function drawMarked() {
  const line = (run, stroke) => {
    if (!isPlotted(run)) return undefined;
    const d = pathThrough(pointsOf(run, layout));
    return [svg("path", { class: "halo", d }), svg("path", { class: "marked", d, style: { stroke } })];
  };
  const lines = layout.axes.length > 0 && [
    state.picked.map((run) => line(run, pickedColour(run))),
    state.pointed !== undefined &&
      !state.picked.includes(state.pointed) &&
      line(state.pointed, "var(--text)"),
  ];
  fill(byId("marked-lines"), svg("svg", { "aria-hidden": "true" }, lines));
}
