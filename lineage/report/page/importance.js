import { columnNamed, varying } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { isFiltered } from "./filter.js";
import { state, update, watch } from "./state.js";

const MAX_LISTED = 100;

export function startImportance() {
  watch(["metric", "setting", "kept"], () => {
    const { metric } = state;
    const plotted = plottedSetting();
    byId("importance").classList.toggle("bare", !plotted);
    byId("importance").hidden = !metric;
    if (!metric) return;
    const options = `--metric ${metric.column.name}${metric.isTurned ? ` --${metric.better}-is-better` : ""}`;
    fill(
      byId("verdict"),
      metric.verdict ?? `To rank the settings for this metric, write the report with ${options}.`,
      metric.verdict && isFiltered() && " This does not follow the filter.",
    );
    fill(
      byId("settings"),
      entries().map((each) => entry(each, plotted)),
    );
  });
}

export const plottedSetting = () => state.setting ?? columnNamed(entries()[0]?.name);

/** Those without a clear effect keep the order of the columns: any other would suggest a ranking. */
function entries() {
  if (!state.metric) return [];
  const { effects, column: metric } = state.metric;
  const judged = new Map(effects.map((effect) => [effect.name, effect]));
  const twins = new Set(effects.flatMap((effect) => effect.sameAs));
  const others = varying
    .filter(
      (column) =>
        column.isSetting &&
        column.hasSeveralValues &&
        !column.isOutput &&
        !column.repeats &&
        column !== metric &&
        !twins.has(column.name),
    )
    .map(({ name }) => judged.get(name) ?? { name, share: null, sameAs: [] });
  const mattering = effects.filter((effect) => effect.share !== null);
  return [...new Set([...mattering, ...others])].slice(0, MAX_LISTED);
}

function entry({ name, share, best, sameAs }, plotted) {
  const column = columnNamed(name);
  const { effects } = state.metric;
  const twins = sameAs.map((each) => columnNamed(each).label).join(", ");
  const choice = button(
    {
      "data-key": name,
      "aria-pressed": String(column === plotted),
      onclick: () => update({ setting: column }),
    },
    html(
      "span",
      { class: "setting", title: [name, ...sameAs].join(", in step with ") },
      column.label,
      twins && html("small", {}, ` in step with ${twins}`),
    ),
    share === null
      ? html(
          "span",
          { class: "note" },
          effects.length > 0 &&
            (effects.some((each) => each.name === name) ? "no clear effect" : "not ranked"),
        )
      : [
          html(
            "span",
            { class: "meter", title: `Explains ${share} of the ranking` },
            html("i", { style: { width: share } }),
          ),
          html("b", {}, share),
          html("span", { class: "note best", title: best }, best && `${state.metric.ends[0]}: ${best}`),
        ],
  );
  return html("li", { class: share !== null && "matters" }, choice);
}
