import { colourOf } from "./colours.js";
import { nameOf } from "./data.js";
import { byId, fill, html, svg } from "./dom.js";
import { plottedSetting } from "./importance.js";
import { pathThrough, plot } from "./plot.js";
import { state, update, watch } from "./state.js";
import { grouped, median } from "./values.js";

const MIN_RUNS_IN_GROUP = 3;
const MIN_RUNS_IN_LINE = 30;
const TIP_DIGITS = 7;

export function startScatter() {
  watch(["metric", "setting", "kept", "dark", "width"], drawScatter);
}

function drawScatter() {
  const [setting, { metric }] = [plottedSetting(), state];
  if (!setting || !metric) return;
  const runs = metric.worstFirst.filter((run) => metric.column.at(run) !== undefined);
  const kept = new Set(state.kept);
  const description = `${metric.column.label} against ${setting.label}`;

  plot(byId("scatter"), {
    across: setting.scale,
    up: metric.column.scale,
    caption: setting.label,
    description,
    draw(x, y) {
      const gap = narrowestGap(setting.scale) * (x(1) - x(0));
      const room = setting.scale.discrete ? Math.min(56, 2 * runs.length, gap * 0.6) : 0;
      const all = runs.map((run) => ({
        run,
        x: x(setting.positionAt(run)) + scattered(run) * room,
        y: y(metric.column.positionAt(run)),
      }));
      const points = all.filter(({ run }) => kept.has(run));
      const size = Math.max(2.5, Math.min(9, 22 / runs.length ** 0.22));
      const marks = [
        dots(
          all.filter(({ run }) => !kept.has(run)),
          () => "var(--line)",
          size,
        ),
        dots(points, colourOf, size),
        medians(setting, points, x, room),
      ];
      return { marks, points };
    },
    describe: ({ run }) => [
      nameOf(run),
      ...[setting, metric.column].map((c) => `${c.label}: ${c.text(c.at(run), TIP_DIGITS)}`),
    ],
    onPick: ({ run }) => update({ opened: run }),
  });
  const key =
    byId("scatter").querySelector(".median") && html("span", { class: "median-key note" }, "median");
  fill(byId("scatter-title"), description, key);
}

// Multiples of the golden ratio spread evenly, and the same run always lands in the same place.
const scattered = (run) => ((run * 0.618034 + 0.5) % 1) - 0.5;

const narrowestGap = ({ ticks }) =>
  Math.min(1, ...ticks.slice(1).map((tick, index) => tick.at - ticks[index].at));

// One path for each colour: ten thousand circles would make the page slow.
function dots(points, colour, size) {
  return [...grouped(points, ({ run }) => colour(run))].map(([stroke, group]) =>
    svg("path", {
      class: "dots",
      d: group.map((point) => pathThrough([point])).join(""),
      style: { stroke, "stroke-width": size },
    }),
  );
}

function medians(setting, points, x, room) {
  const middle = (group, axis) => median(group.map((point) => point[axis]).sort((a, b) => a - b));
  const groupsOf = (chosen, key) =>
    [...grouped(chosen, key).values()].filter((g) => g.length >= MIN_RUNS_IN_GROUP);
  if (setting.scale.discrete) {
    return groupsOf(points, ({ run }) => setting.positionAt(run)).map((group) => {
      const left = x(setting.positionAt(group[0].run)) - room / 2 - 4;
      return svg("path", { class: "median", d: `M${left} ${middle(group, "y")}h${room + 8}` });
    });
  }
  const numbered = points.filter(({ run }) => typeof setting.at(run) === "number");
  const slices = Math.min(20, Math.sqrt(numbered.length) * 0.7);
  const line = groupsOf(numbered, ({ run }) => Math.floor(setting.positionAt(run) * slices))
    .map((group) => ({ x: middle(group, "x"), y: middle(group, "y") }))
    .sort((a, b) => a.x - b.x);
  return numbered.length < MIN_RUNS_IN_LINE || line.length < 2
    ? []
    : [svg("path", { class: "median", d: pathThrough(line) })];
}
