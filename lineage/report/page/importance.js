import { columnNamed, varying } from "./data.js";
import { button, byId, fill, html } from "./dom.js";
import { state, update, watch } from "./state.js";

const MAX_LISTED = 100;

export function startImportance() {
  watch(["metric"], () => {
    const [first] = entries();
    byId("importance").classList.toggle("bare", !first);
    byId("importance").hidden = !state.metric;
    update({ setting: first && columnNamed(first.name) });
  });
  watch(["setting"], () => {
    const unjudged = `To rank the settings for this metric, write the report with --metric ${state.metric?.column.name}.`;
    fill(byId("verdict"), state.metric?.verdict ?? unjudged);
    fill(byId("settings"), entries().map(entry));
  });
}

/** Those without a clear effect keep the order of the columns: any other would suggest a ranking. */
function entries() {
  if (!state.metric) return [];
  const { effects, column: metric } = state.metric;
  const judged = new Map(effects.map((effect) => [effect.name, effect]));
  const twins = new Set(effects.flatMap((effect) => effect.sameAs));
  const others = varying
    .filter(
      (column) => column.isSetting && column.hasSeveralValues && column !== metric && !twins.has(column.name),
    )
    .map(({ name }) => judged.get(name) ?? { name, share: null, sameAs: [] });
  const mattering = effects.filter((effect) => effect.share !== null);
  return [...new Set([...mattering, ...others])].slice(0, MAX_LISTED);
}

function entry({ name, share, best, sameAs }) {
  const column = columnNamed(name);

  const twins = sameAs.map((each) => columnNamed(each).label).join(", ");
  const choice = button(
    {
      "data-key": name,
      "aria-pressed": String(column === state.setting),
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
          state.metric.effects.some((each) => each.name === name) && "no clear effect",
        )
      : [
          html(
            "span",
            { class: "meter", title: `Explains ${share} of the ranking` },
            html("i", { style: { width: share } }),
          ),
          html("b", {}, share),
          html("span", { class: "note best", title: best }, best && `best: ${best}`),
        ],
  );
  return html("li", { class: share !== null && "matters" }, choice);
}
