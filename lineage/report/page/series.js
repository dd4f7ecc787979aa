// A curve's points, their smoothing, and the mean of several curves.
import { detailsOf } from "./data.js";
import { meanAndStd } from "./values.js";

/** curves.py writes little-endian float32, which has NaN and the infinities that JSON lacks. */
function floats(base64) {
  const view = new DataView(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
  return Array.from({ length: view.byteLength / 4 }, (_, index) =>
    Number(view.getFloat32(4 * index, true).toPrecision(7)),
  );
}

/** By tag, points `{x, value}`. `x` is the step, or the seconds since the run began. */
export const seriesOf = (run, byTime) => unpacked(detailsOf(run).curves, byTime);

export const resourceSeriesOf = (run) => unpacked(detailsOf(run).resourceCurves, true);

function unpacked(curves, byTime) {
  const series = curves.map(([tag, steps, values, seconds]) => {
    const across = byTime ? floats(seconds) : steps;
    return [
      tag,
      floats(values)
        .map((value, index) => ({ x: across[index], value }))
        .filter(({ x }) => Number.isFinite(x)),
    ];
  });
  return new Map(series.filter(([, points]) => points.length));
}

/** An exponential moving average, corrected so that it does not start at zero. */
export function smoothed(points, weight) {
  let [sum, total] = [0, 0];
  return points.map(({ x, value }) => {
    if (!weight || !Number.isFinite(value)) return { x, value };
    [sum, total] = [sum * weight + value, total * weight + 1];
    return { x, value: sum / total };
  });
}

/** At the points of the curve that goes furthest, over the curves that cover that place. */
export function averaged(curves) {
  const finite = curves
    .map((points) => points.filter(({ value }) => Number.isFinite(value)))
    .filter(({ length }) => length);
  const longest =
    finite.reduce((far, points) => (points.at(-1).x > far.at(-1).x ? points : far), finite[0]) ?? [];
  return longest.map(({ x }) => {
    const values = finite.map((points) => valueAt(points, x)).filter(Number.isFinite);
    const { mean, std = 0, count } = meanAndStd(values);
    // A loss has no negative values, and its axis may be logarithmic.
    const low = mean - std > 0 || Math.min(...values) < 0 ? mean - std : Math.min(...values);
    return { x, value: mean, std, count, low, high: mean + std };
  });
}

function valueAt(points, x) {
  const next = points.findIndex((point) => point.x >= x);
  const [before, after] = [points[next - 1], points[next]];
  if (after?.x === x) return after.value;
  return (
    before && after && before.value + ((after.value - before.value) * (x - before.x)) / (after.x - before.x)
  );
}
