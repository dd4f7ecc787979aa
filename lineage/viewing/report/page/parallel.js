// Parallel coordinates, on a 2D canvas: it needs no WebGL, which remote desktops lack or emulate slowly.
import { axis } from "./axis.js";
import { chooser } from "./chooser.js";
import { colourOf, gradient, pickedColour } from "./colours.js";
import { everyRun, varying } from "./data.js";
import { byId, fill, html, svg } from "./dom.js";
import { pathThrough } from "./plot.js";
import { state, update, watch } from "./state.js";

const MIN_SPACING = 120;
const MAX_AXES = 30;
const SEGMENTS_PER_FRAME = 4000;
const frames = new Map();
let placed = [];

export function startParallel() {
  chooser(byId("axis-choice"), "axes", varying, MAX_AXES);
  watch(["axes", "metric", "dark", "width"], layOut);
  watch(["kept"], drawKept);
  watch(["picked", "pointed"], drawMarked);
}

function layOut() {
  const metric = state.metric?.column;
  const columns = [...state.axes.filter((column) => column !== metric), ...(metric ? [metric] : [])];
  byId("parallel").hidden = !varying.length || everyRun.length < 2;
  byId("lines").style.minWidth = `${columns.length * MIN_SPACING}px`;
  const spacing = byId("lines").clientWidth / columns.length;
  placed = columns.map((column, index) => ({ column, x: Math.round((index + 0.5) * spacing) }));
  fill(
    byId("axes"),
    placed.map(({ column, x }) => axis(column, x, spacing)),
  );
  fill(byId("legend"), metric && ["worst", html("i", { style: { background: gradient() } }), "best"]);
  drawLines(byId("all-lines"), everyRun);
  drawMarked();
  update({ brushes: new Map([...state.brushes].filter(([column]) => columns.includes(column))) });
}

function drawKept() {
  const filtered = state.kept.length < everyRun.length;
  byId("all-lines").classList.toggle("faded", filtered);
  drawLines(byId("kept-lines"), filtered ? state.kept : []);
}

function drawMarked() {
  const height = byId("marked-lines").clientHeight;
  const line = (run, stroke) => {
    const d = pathThrough(pointsOf(run, height));
    return [svg("path", { class: "halo", d }), svg("path", { class: "marked", d, style: { stroke } })];
  };
  const lines = placed.length > 0 && [
    state.picked.map((run) => line(run, pickedColour(run))),
    state.pointed !== undefined &&
      !state.picked.includes(state.pointed) &&
      line(state.pointed, "var(--text)"),
  ];
  fill(byId("marked-lines"), svg("svg", { "aria-hidden": "true" }, lines));
}

// Runs that share a value fan out by rank. Otherwise the best would hide all the others.
function pointsOf(run, height) {
  const fan = ((state.metric?.standings[run] ?? 0) - 0.5) * Math.min(12, everyRun.length / 4);
  return placed.map(({ column, x }) => ({
    x,
    y: (1 - column.positionAt(run)) * height - (column.scale.discrete ? fan : 0),
  }));
}

/** A share in each frame, so that the page answers while thousands of lines appear. */
function drawLines(canvas, runs) {
  cancelAnimationFrame(frames.get(canvas));
  const height = byId("marked-lines").clientHeight;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(0, (canvas.clientHeight - height) / 2);
  pen.globalAlpha = Math.min(0.9, 5 / Math.sqrt(runs.length));
  pen.globalCompositeOperation = "destination-over"; // The best come first, and stay on top.
  pen.lineWidth = runs.length > 150 ? 1 / devicePixelRatio : 1.6;
  const wanted = new Set(runs);
  const waiting = (state.metric?.worstFirst ?? everyRun).filter((run) => wanted.has(run)).reverse();
  const drawSome = () => {
    for (const run of waiting.splice(0, Math.ceil(SEGMENTS_PER_FRAME / placed.length))) {
      pen.beginPath();
      for (const { x, y } of pointsOf(run, height)) pen.lineTo(x, y);
      pen.strokeStyle = colourOf(run);
      pen.stroke();
    }
    canvas.setAttribute("aria-busy", waiting.length > 0);
    if (waiting.length) frames.set(canvas, requestAnimationFrame(drawSome));
  };
  drawSome();
}
