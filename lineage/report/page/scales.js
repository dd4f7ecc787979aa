// A scale places values between 0 and 1. Finite numbers share a range, and whatever else there is
// (categories, NaN, unknown, a zero among logarithms) gets a lane of its own beside it.
import { brief, compare, digitsFor, exact, isNumeric, median, numberOf } from "./values.js";

const LANE = 0.11;
const FEW = 8;
const MAX_LANES_BESIDE_RANGE = 4;
const MIN_LOG_RATIO = 50;
/** How far an axis grows, as a share of its length, to end on a round number. */
const STRETCH = 0.04;

/** Few values are their own ticks, unless they are `continuous`, as those of a curve are. */
export function scaleOf(values, { linear = false, continuous = false, integers = false } = {}) {
  const finite = [...new Set(values.map(numberOf).filter(Number.isFinite))].sort((a, b) => a - b);
  const words = values.filter((value) => typeof value === "string" || typeof value === "boolean");
  const numbers = finite.length > words.length ? finite : [];
  const log = !linear && spansDecades(numbers);
  const ranged = log ? numbers.filter((number) => number > 0) : numbers;
  const inRange = (value) => numberOf(value) >= ranged[0] && numberOf(value) <= ranged.at(-1);
  const crowded = ranged.length > 0 && words.length > MAX_LANES_BESIDE_RANGE;
  const laneOf = (value) => {
    if (value === undefined) return "unknown";
    return crowded && !isNumeric(value) ? "other" : exact(value);
  };

  const lanes = [...new Set(inLaneOrder(values.filter((value) => !inRange(value))).map(laneOf))];
  const above = ranged.length > 0 && values.some((value) => numberOf(value) === Infinity);
  const step = ranged.length ? Math.min(LANE, 0.5 / lanes.length) : 1 / lanes.length;
  const places = new Map(lanes.map((lane, index) => [lane, (ranged.length ? index : index + 0.5) * step]));
  if (above) places.set("Infinity", 1);
  const discrete = ranged.length <= (continuous ? 1 : FEW);
  const ticks = discrete ? ranged : (log ? logTicks : linearTicks)(ranged[0], ranged.at(-1));
  const marks = integers ? ticks.filter(Number.isInteger) : ticks;
  const digits = digitsFor(marks.map(inTickUnits));
  const ends = [...marks, ranged[0], ranged.at(-1)];
  const place = range(ends, log, (lanes.length - above) * step, above ? 1 - step : 1);
  return {
    log,
    discrete,
    position: (value) => (inRange(value) ? place(numberOf(value)) : places.get(laneOf(value))),
    ticks: [
      ...[...places].map(([label, at]) => ({ label, at })),
      ...marks.map((number) => ({ label: tickLabel(number, digits), at: place(number), isNumber: true })),
    ].sort((a, b) => a.at - b.at),
  };
}

/** The ticks that stay `gap` apart, as a share of the axis. */
export function thinned(ticks, gap) {
  const kept = [];
  for (const tick of ticks) if (!kept.length || tick.at - kept.at(-1).at >= gap) kept.push(tick);
  return kept;
}

function inLaneOrder(values) {
  const tier = (value) => (numberOf(value) === Infinity ? 2 : Number(numberOf(value) === 0));
  const known = values
    .filter((value) => value !== undefined)
    .sort((a, b) => tier(a) - tier(b) || compare(a, b));
  return known.length < values.length ? [undefined, ...known] : known;
}

// Evenly spread values, such as a dropout between 0 and 1, span decades too, but do not crowd at the bottom.
function spansDecades(sorted) {
  const positive = sorted.filter((number) => number > 0);
  const top = positive.at(-1);
  return (
    sorted[0] >= 0 &&
    top / positive[0] >= MIN_LOG_RATIO &&
    (positive.length < 3 || median(positive) < top / 4)
  );
}

function range(numbers, log, from, to) {
  const warp = log ? Math.log10 : (number) => number / 2; // Halved, so that no difference overflows.
  const [low, high] = [warp(Math.min(...numbers)), warp(Math.max(...numbers))];
  return (number) => from + (to - from) * (high > low ? (warp(number) - low) / (high - low) : 0.5);
}

function linearTicks(low, high) {
  const rough = high / 6 - low / 6;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const slack = rough * 6 * STRETCH;
  return Array.from({ length: 9 }, (_, index) => (Math.floor(low / step) + index) * step)
    .map((tick) => Number(tick.toPrecision(14)))
    .filter((tick) => Number.isFinite(tick) && tick >= low - slack && tick <= high + slack);
}

function logTicks(low, high) {
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const slack = (last - first) * STRETCH;
  const ticks = [];
  for (let power = Math.floor(first); power <= last + 1; power += Math.ceil((last - first) / 7)) {
    for (const factor of last - first > 3 ? [1] : [1, 3]) ticks.push(Number(`${factor}e${power}`));
  }
  return ticks.filter((tick) => Math.log10(tick) >= first - slack && Math.log10(tick) <= last + slack);
}

const isMillions = (number) => Math.abs(number) >= 1e6 && Math.abs(number) < 1e10;

const inTickUnits = (number) => (isMillions(number) ? number / 1e6 : number);

function tickLabel(number, digits) {
  if (isMillions(number)) return `${brief(inTickUnits(number), digits)}M`;
  if (Math.abs(number) >= 1e6) return Number(number.toPrecision(digits)).toExponential().replace("+", "");
  return exact(number).length <= 7 && Math.abs(number) >= 1e-4 ? exact(number) : brief(number, digits);
}
