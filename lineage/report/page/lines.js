// The runs' lines, on a 2D canvas: it needs no WebGL, which remote desktops lack or emulate slowly.
import { colourOf } from "./colours.js";
import { plottedRuns } from "./data.js";
import { state } from "./state.js";

/** More would only paint over each other. */
export const MAX_LINES = 2000;
const SEGMENTS_PER_FRAME = 4000;
const frames = new Map();

// Runs that share a value fan out by rank. Otherwise the best would hide all the others.
export function pointsOf(run, { axes, height }) {
  const fan = ((state.metric?.standings[run] ?? 0) - 0.5) * Math.min(12, plottedRuns.length / 4);
  return axes.map(({ column, x }) => ({
    x,
    y: (1 - column.positionAt(run)) * height - (column.scale.discrete ? fan : 0),
  }));
}

/** A share in each frame, so that the page answers while the lines appear. */
export function drawLines(canvas, runs, layout) {
  cancelAnimationFrame(frames.get(canvas));
  const waiting = sampleByRank(runs);
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(0, (canvas.clientHeight - layout.height) / 2);
  pen.globalAlpha = Math.min(0.9, 6 / Math.sqrt(waiting.length));
  pen.globalCompositeOperation = "destination-over"; // The best come first, and stay on top.
  pen.lineWidth = waiting.length > 150 ? 1 / devicePixelRatio : 1.6;
  const drawSome = () => {
    for (const run of waiting.splice(0, Math.ceil(SEGMENTS_PER_FRAME / layout.axes.length))) {
      pen.beginPath();
      for (const { x, y } of pointsOf(run, layout)) pen.lineTo(x, y);
      pen.strokeStyle = colourOf(run);
      pen.stroke();
    }
    canvas.setAttribute("aria-busy", waiting.length > 0);
    if (waiting.length) frames.set(canvas, requestAnimationFrame(drawSome));
  };
  drawSome();
}

/** Evenly from the best to the worst, both included. */
function sampleByRank(runs) {
  const wanted = new Set(runs);
  const ranked = (state.metric?.worstFirst ?? plottedRuns).filter((run) => wanted.has(run)).reverse();
  if (ranked.length <= MAX_LINES) return ranked;
  const stride = (ranked.length - 1) / (MAX_LINES - 1);
  return Array.from({ length: MAX_LINES }, (_, index) => ranked[Math.round(index * stride)]);
}
