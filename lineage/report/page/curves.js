// One plot for each curve's name, with a line for each run, or a mean and a band for each group of seeds.
import { nameOf } from "./data.js";
import { fill, html, svg, toggle } from "./dom.js";
import { pathThrough, plot } from "./plot.js";
import { scaleOf } from "./scales.js";
import { averaged, seriesOf, smoothed } from "./series.js";
import { state, update, watch } from "./state.js";
import { brief } from "./values.js";

const TIME_UNITS = [
  ["days", 86400],
  ["hours", 3600],
  ["minutes", 60],
  ["seconds", 1],
];
const panels = new Map();

export function startCurves() {
  watch(["smoothing", "byTime"], () => {
    for (const [host, redraw] of panels) host.isConnected ? redraw() : panels.delete(host);
  });
}

/** A line has `runs` and a `colour`. The host must be on the page already. */
export function drawCurves(host, lines) {
  const slider = html("input", {
    type: "range",
    min: 0,
    max: 0.99,
    step: 0.01,
    "data-key": "smoothing",
    oninput: () => update({ smoothing: Number(slider.value) }),
  });
  const [weight, axes, plots] = [
    html("span", { class: "note" }),
    html("div", { class: "switch" }),
    html("div", { class: "curves" }),
  ];
  const axis = (byTime, text) => toggle(text, state.byTime === byTime, () => update({ byTime }), text);
  const redraw = () => {
    slider.value = state.smoothing;
    fill(weight, state.smoothing.toFixed(2));
    fill(axes, axis(false, "Steps"), axis(true, "Time"));
    drawPlots(plots, lines);
  };
  const controls = html(
    "div",
    { class: "bar curve-controls" },
    axes,
    html("label", {}, "Smoothing", slider),
    weight,
    lines.some(({ runs }) => runs.length > 1) &&
      html("span", { class: "note" }, "A line is the mean over seeds, and its band one standard deviation."),
  );
  fill(
    host,
    namesOf(lines.flatMap(({ runs }) => runs.map((run) => seriesOf(run, false)))).length > 0 && [
      controls,
      plots,
    ],
  );
  panels.set(host, redraw);
  if (plots.isConnected) redraw();
}

/** A name with only one value is a result and no curve, and a rate that never changes is a setting. */
function namesOf(series) {
  const isCurve = ([name, points]) =>
    name === "learning_rate" ? points.some(({ value }) => value !== points[0].value) : points.length > 1;
  return [...new Set(series.flatMap((each) => [...each].filter(isCurve).map(([tag]) => tag)))];
}

function drawPlots(host, lines) {
  const series = new Map(lines.flatMap(({ runs }) => runs).map((run) => [run, seriesOf(run, state.byTime)]));
  const frames = new Map(namesOf([...series.values()]).map((tag) => [tag, html("div", { class: "plot" })]));
  fill(
    host,
    [...frames].map(([tag, frame]) => html("figure", {}, html("figcaption", { title: tag }, tag), frame)),
  );
  for (const [tag, frame] of frames) {
    const traces = lines.map(({ runs, colour }) => {
      const raw = runs.map((run) => series.get(run).get(tag)).filter(Boolean);
      const smooth = raw.map((points) => smoothed(points, state.smoothing));
      return { runs, colour, raw, points: runs.length > 1 ? averaged(smooth) : smooth[0] };
    });
    drawPlot(
      frame,
      tag,
      traces.filter(({ raw }) => raw.length),
      state.byTime,
    );
  }
}

export function drawPlot(frame, tag, traces, byTime) {
  const all = traces.flatMap(({ raw, points }) => [...raw.flat(), ...points]);
  const last = all.reduce((far, { x }) => Math.max(far, x), 0);
  const [unit, size] = byTime
    ? (TIME_UNITS.find(([, seconds]) => last >= 3 * seconds) ?? TIME_UNITS.at(-1))
    : ["step", 1];
  const across = scaleOf(
    all.map(({ x }) => x / size),
    { linear: true, continuous: true, integers: !byTime },
  );
  const up = scaleOf(all.flatMap(({ value, low, high }) => [value, low, high]).filter(Number.isFinite), {
    continuous: true,
  });
  if (up.log) frame.previousSibling.append(html("small", {}, " log"));
  const where = (x) => (byTime ? `after ${brief(x / size)} ${unit}` : `step ${x}`);
  plot(frame, {
    across,
    up,
    caption: byTime ? `${unit} since the start` : unit,
    description: `${tag} by ${byTime ? "time" : "step"}`,
    draw(x, y) {
      const pixel = (at, value) => ({ x: x(across.position(at / size)), y: y(up.position(value) ?? 0.5) });
      const points = traces.flatMap(({ runs, points, tag }) =>
        points
          .filter(({ value }) => Number.isFinite(value))
          .map((point) => ({ ...pixel(point.x, point.value), runs, point, tag })),
      );
      return { marks: traces.map((trace) => marksOf(trace, pixel)), points };
    },
    describe: ({ runs, tag, point: { x, value, std, count } }) => [
      nameOf(runs[0]) + (tag ? `, ${tag}` : ""),
      `${where(x)}: ${brief(value, 6)}${count > 1 ? ` ± ${brief(std, 2)}` : ""}${count ? `, over ${count} of ${runs.length} seeds` : ""}`,
    ],
  });
}

function marksOf({ runs, colour, raw, points }, pixel) {
  const line = (name, some) => {
    const finite = some.filter(({ value }) => Number.isFinite(value));
    const d = pathThrough(finite.map(({ x, value }) => pixel(x, value)));
    return (
      finite.length > 0 &&
      svg("path", { class: finite.length > 1 ? name : `${name} lone`, d, style: { stroke: colour } })
    );
  };
  const edge = (side) => points.map((point) => pixel(point.x, point[side]));
  return [
    runs.length > 1 &&
      points.length > 1 &&
      svg("path", {
        class: "band",
        d: `${pathThrough([...edge("low"), ...edge("high").reverse()])}z`,
        style: { fill: colour },
      }),
    runs.length === 1 && state.smoothing > 0 && raw[0] !== points && line("unsmoothed", raw[0]),
    line("curve", points),
    raw.map((each) => breaksOf(each, colour, pixel)),
  ];
}

/** A cross where a curve turns NaN or infinite, level with its last number. Its end also gets the word. */
function breaksOf(points, colour, pixel) {
  return points.map(({ x, value }, index) => {
    const before = points[index - 1];
    if (Number.isFinite(value) || (before && !Number.isFinite(before.value))) return undefined;
    const at = pixel(x, before?.value);
    const isEnd = points.slice(index).every((point) => !Number.isFinite(point.value));
    const word = String(points.at(-1).value);
    return svg(
      "g",
      { class: "break", style: { color: colour } },
      svg("title", {}, String(value)),
      before && svg("path", { class: "gap", d: pathThrough([pixel(before.x, before.value), at]) }),
      svg("path", { d: `M${at.x - 4} ${at.y - 4}l8 8m0 -8l-8 8` }),
      isEnd && svg("text", { x: at.x, y: at.y + (at.y < 30 ? 17 : -8) }, word),
    );
  });
}
