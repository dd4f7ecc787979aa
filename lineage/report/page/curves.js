import { curvesOf, nameOf } from "./data.js";
import { fill, html, svg } from "./dom.js";
import { pathThrough, plot } from "./plot.js";
import { scaleOf } from "./scales.js";
import { brief } from "./values.js";

/** One plot for each tag, with a line for each run that has it. The host must be on the page already. */
export function drawCurves(host, runs, colourOf) {
  const lines = runs.flatMap((run) =>
    curvesOf(run).map(([tag, steps, values]) => ({ run, tag, steps, values })),
  );
  // A tag that was measured only once is a result, and no curve.
  const tagged = lines.filter(({ steps }) => steps.length > 1);
  const frames = new Map(tagged.map(({ tag }) => [tag, html("div", { class: "plot" })]));
  fill(
    host,
    [...frames].map(([tag, frame]) => html("figure", {}, html("figcaption", {}, tag), frame)),
  );
  for (const [tag, frame] of frames) {
    const own = lines.filter((line) => line.tag === tag);
    const across = scaleOf(
      own.flatMap((line) => line.steps),
      { linear: true },
    );
    const up = scaleOf(own.flatMap((line) => line.values));
    if (up.log) frame.previousSibling.append(html("small", {}, " log"));
    plot(frame, {
      across,
      up,
      caption: "step",
      description: `${tag} by step`,
      draw(x, y) {
        const paths = own.map(({ run, steps, values }) =>
          steps.map((step, i) => ({
            run,
            step,
            value: values[i],
            x: x(across.position(step)),
            y: y(up.position(values[i])),
          })),
        );
        const mark = (points) =>
          svg("path", {
            class: points.length > 1 ? "curve" : "curve lone",
            d: pathThrough(points),
            style: { stroke: colourOf(points[0].run) },
          });
        return { marks: paths.map(mark), points: paths.flat() };
      },
      describe: ({ run, step, value }) => [nameOf(run), `step ${step}: ${brief(value)}`],
    });
  }
}
