// One axis of the parallel coordinates, with a brush for the pointer and two sliders for the keyboard.
import { Brush } from "./brush.js";
import { html } from "./dom.js";
import { setBrush } from "./filter.js";
import { thinned } from "./scales.js";
import { state } from "./state.js";
import { brief, clipped, digitsFor } from "./values.js";

const WHOLE = [0, 1];
const MIN_DRAG = 0.015;
const MARGIN = 0.02;
const TICK_GAP = 0.07;
const PIXELS_PER_LETTER = 9;
const KEY_STEPS = { ArrowUp: 0.05, ArrowRight: 0.05, ArrowDown: -0.05, ArrowLeft: -0.05, End: 1, Home: -1 };
const tracks = new Map();
/** While it is dragged, a brush follows the pointer. Afterwards it closes around its values. */
let dragged;

const clamp = (number, low = 0, high = 1) => Math.max(low, Math.min(high, number));

export function showBrushes() {
  for (const [column, track] of tracks) showBrush(column, track);
}

export function axis(column, x, spacing) {
  const track = html(
    "div",
    { class: "track", onpointerdown: (event) => drag(column, event) },
    html("div", { class: "brush" }),
    ["Lowest", "Highest"].map((word, end) =>
      html("div", {
        class: "handle",
        role: "slider",
        tabindex: 0,
        "data-key": `${word} ${column.name}`,
        "aria-label": `${word} ${column.label}`,
        "aria-orientation": "vertical",
        onkeydown: (event) => nudge(column, end, event),
      }),
    ),
  );
  tracks.set(column, track);
  return html(
    "div",
    { class: "axis", "data-column": column.name, style: { left: `${x}px`, "--spacing": `${spacing}px` } },
    html(
      "div",
      { class: "axis-name", title: column.name },
      column.label,
      column.scale.log && html("small", {}, " log"),
    ),
    thinned(column.scale.ticks, TICK_GAP).map(({ label, at, isNumber }) =>
      html(
        "span",
        { class: "tick", title: label, style: { bottom: `${at * 100}%` } },
        isNumber ? label : clipped(label, Math.floor(spacing / PIXELS_PER_LETTER)),
      ),
    ),
    track,
  );
}

function endsOf(column) {
  const codes = state.brushes.get(column)?.codesIn(column) ?? [];
  if (!codes.length) return WHOLE;
  return [clamp(column.positions[codes[0]] - MARGIN), clamp(column.positions[codes.at(-1)] + MARGIN)];
}

function showBrush(column, track) {
  const ends = dragged?.column === column ? dragged.ends : endsOf(column);
  const [brush, ...handles] = track.children;
  const values = (state.brushes.get(column)?.codesIn(column) ?? []).map((code) => column.values[code]);
  track.classList.toggle("brushed", ends !== WHOLE);
  brush.style.inset = `${(1 - ends[1]) * 100}% 0 ${ends[0] * 100}%`;
  handles.forEach((handle, end) => {
    handle.style.bottom = `${ends[end] * 100}%`;
    handle.setAttribute("aria-valuenow", Math.round(ends[end] * 100));
    handle.setAttribute(
      "aria-valuetext",
      values.length ? brief(values.at(-end), digitsFor([values[0], values.at(-1)])) : "no limit",
    );
  });
}

function drag(column, down) {
  const track = down.currentTarget;
  const box = track.getBoundingClientRect();
  const at = (event) => clamp((box.bottom - event.clientY) / box.height);
  const before = endsOf(column);
  const [low, high] = before;
  const grabbed = [...track.children].indexOf(down.target);
  const anchor = [undefined, high, low][grabbed] ?? at(down);
  let moved = false;
  track.setPointerCapture(down.pointerId);
  track.onpointermove = (event) => {
    moved ||= Math.abs(at(event) - at(down)) > MIN_DRAG;
    if (!moved) return;
    const shift = clamp(at(event) - anchor, -low, 1 - high);
    const sliding = before !== WHOLE && grabbed === 0;
    const ends = sliding ? [low + shift, high + shift] : [anchor, at(event)].sort((a, b) => a - b);
    dragged = { column, ends };
    setBrush(column, Brush.between(column, ends));
  };
  track.onlostpointercapture = () => {
    [track.onpointermove, dragged] = [null, undefined];
    if (moved && state.brushes.get(column)?.codesIn(column).length) showBrush(column, track);
    else setBrush(column, undefined);
  };
}

/** An end moves from value to value, and at least by the key's step. */
function nudge(column, end, event) {
  if (event.key === "Escape") setBrush(column, undefined);
  if (!(event.key in KEY_STEPS)) return;
  event.preventDefault();
  const places = (codes) => codes.map((code) => column.positions[code]).sort((a, b) => a - b);
  const all = places(column.usedCodes);
  const inside = places(state.brushes.get(column)?.codesIn(column) ?? []);
  const [low, high] = [inside[0] ?? all[0], inside.at(-1) ?? all.at(-1)];
  const step = KEY_STEPS[event.key];
  const goal = (end ? high : low) + step;
  const next =
    step > 0 ? (all.find((at) => at >= goal) ?? all.at(-1)) : (all.findLast((at) => at <= goal) ?? all[0]);
  setBrush(column, Brush.between(column, end ? [low, Math.max(low, next)] : [Math.min(high, next), high]));
}
