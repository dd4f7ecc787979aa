// The frame that the scatter plot and the curves share: grid, axes and a tip at the nearest point.
import { fill, html, svg } from "./dom.js";
import { thinned } from "./scales.js";
import { clipped } from "./values.js";

const MARGIN = { right: 20, top: 10, bottom: 44 };
const INSET = 8;
const LETTER = 6.5;
const REACH = 24;

/** `draw(x, y)` gets functions from positions to pixels, and returns `{marks, points}`. */
export function plot(host, { across, up, caption, description, draw, describe, onPick }) {
  const [width, height] = [host.clientWidth, host.clientHeight];
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const upLabel = ({ label, isNumber }) => (isNumber ? label : clipped(label, 9));
  const left = 12 + LETTER * Math.max(4, ...up.ticks.map((tick) => upLabel(tick).length));
  const inset = across.discrete ? 4 * INSET : INSET;
  const x = (at) => left + inset + at * (right - left - 2 * inset);
  const y = (at) => bottom - INSET - at * (bottom - MARGIN.top - 2 * INSET);
  const lettersEach = (x(1) - x(0)) / across.ticks.length / LETTER;
  const longest = Math.max(0, ...across.ticks.map((tick) => tick.label.length));
  const rows = longest + 1 > lettersEach ? 2 : 1;
  const numberLetters = across.ticks.map(({ label, isNumber }) => (isNumber ? label.length : 0));
  const letters = Math.min(longest, Math.max(8, ...numberLetters, Math.floor(rows * lettersEach) - 1));
  const { marks, points } = draw(x, y);

  const tip = html("div", { class: "tip", hidden: true });
  const ring = svg("circle", { class: "ring", r: 0 });
  const show = (point) => {
    tip.hidden = !point;
    ring.setAttribute("r", point ? 6 : 0);
    host.classList.toggle("pointing", Boolean(point && onPick));
    if (!point) return;
    ring.setAttribute("transform", `translate(${point.x} ${point.y})`);
    fill(
      tip,
      describe(point).map((line) => html("div", {}, line)),
    );
    tip.style.left = `${Math.max(0, point.x > width / 2 ? point.x - tip.offsetWidth - 12 : point.x + 12)}px`;
    tip.style.top = `${Math.max(0, point.y - tip.offsetHeight - 4)}px`;
  };
  const picture = svg(
    "svg",
    {
      width,
      height,
      role: "img",
      "aria-label": description,
      onpointermove: (event) => show(nearest(points, event)),
      onpointerleave: () => show(undefined),
      onclick: (event) => nearest(points, event) && onPick?.(nearest(points, event)),
    },
    thinned(up.ticks, 16 / (y(0) - y(1))).map((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick.at), y2: y(tick.at) }),
      svg("text", { class: "up", x: left - 6, y: y(tick.at) + 4 }, upLabel(tick)),
    ]),
    thinned(across.ticks, (letters * LETTER + 4) / rows / (x(1) - x(0))).map(({ label, at }, index) => [
      svg("line", { class: "grid", x1: x(at), x2: x(at), y1: MARGIN.top, y2: bottom }),
      svg(
        "text",
        { class: "across", x: x(at), y: bottom + 13 + 12 * (index % rows) },
        clipped(label, letters),
      ),
    ]),
    svg("text", { class: "across", x: x(0.5), y: height - 5 }, clipped(caption, 70), across.log && " (log)"),
    marks,
    ring,
  );
  fill(host, picture, tip);
}

/** A line through pixel points. A single point shows as a dot. */
export const pathThrough = (points) =>
  `M${points.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;

function nearest(points, event) {
  const box = event.currentTarget.getBoundingClientRect();
  let [found, least] = [undefined, REACH];
  for (const point of points) {
    const distance = Math.hypot(point.x + box.left - event.clientX, point.y + box.top - event.clientY);
    if (distance < least) [found, least] = [point, distance];
  }
  return found;
}
