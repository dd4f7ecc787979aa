// What a job took of its machine: the peaks, and the curves named system.*, which go by time.
import { drawPlot } from "./curves.js";
import { detailsOf } from "./data.js";
import { fill, html } from "./dom.js";
import { resourceSeriesOf } from "./series.js";
import { brief, grouped, sizeText } from "./values.js";

const CARD = /^system\.([ng]pu)\d+\./;
const CAPTIONS = new Map([
  ["memory_gib", "memory (GiB)"],
  ["cpu_cores", "CPU (cores)"],
  ["step_seconds", "step time (s)"],
  ["rows_per_second", "rows per second"],
  ["use_percent", "use (%)"],
  ["power_watts", "power (W)"],
]);

/** The cards of one kind share a plot. */
function captionOf(tag) {
  const name = tag.slice(tag.lastIndexOf(".") + 1);
  return [CARD.exec(tag)?.[1].toUpperCase(), CAPTIONS.get(name) ?? tag].filter(Boolean).join(" ");
}

/** A line has a `run` and a `colour`. The host must be on the page already. */
export function drawResources(host, lines) {
  const traces = lines.flatMap(({ run, colour }) =>
    [...resourceSeriesOf(run)]
      .filter(([, points]) => points.length > 1)
      .map(([tag, points]) => ({ tag, runs: [run], colour, raw: [points], points })),
  );
  const plots = [...grouped(traces, ({ tag }) => captionOf(tag))].map(([caption, some]) => ({
    caption,
    some,
    frame: html("div", { class: "plot" }),
  }));
  const peaks = lines.length === 1 && peaksText(detailsOf(lines[0].run).resources);
  const figures = plots.map(({ caption, frame }) =>
    html("figure", {}, html("figcaption", {}, caption), frame),
  );
  fill(
    host,
    (peaks || plots.length > 0) &&
      html(
        "section",
        { class: "part resources", "aria-label": "Resources" },
        html("h2", {}, "Resources"),
        peaks && html("p", { class: "note" }, peaks),
        html("div", { class: "curves" }, figures),
      ),
  );
  for (const { caption, some, frame } of plots) drawPlot(frame, caption, some, true);
}

const ofLimit = (bytes, limit) => sizeText(bytes) + (limit ? ` of ${sizeText(limit)}` : "");

/** For a run that ended without a word, since running out of memory is the likeliest cause. */
export const lastMemoryText = ({ last_memory: last, memory_limit: limit }) =>
  last &&
  ` Its memory was last seen at ${ofLimit(last, limit)}${limit ? ` (${Math.round((100 * last) / limit)}%)` : ""}.`;

function peaksText(resources) {
  const peaks = [
    [resources.peak_memory, (bytes) => `memory ${ofLimit(bytes, resources.memory_limit)}`],
    [resources.peak_cpu, (cores) => `CPU ${brief(cores)} cores`],
    [resources.peak_device_memory, (bytes) => `card memory ${sizeText(bytes)}`],
    [resources.peak_device_use, (percent) => `card use ${brief(percent)}%`],
    [resources.peak_device_power, (watts) => `card power ${brief(watts)} W`],
  ].filter(([value]) => value !== undefined);
  return peaks.length > 0 && `Peaks: ${peaks.map(([value, text]) => text(value)).join(", ")}.`;
}
