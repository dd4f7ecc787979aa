// A drop-down list of columns to tick, for the table and for the axes.
import { button, fill, html } from "./dom.js";
import { state, toggled, update } from "./state.js";
import { whole } from "./values.js";

const MAX_LISTED = 200;

/** Edits the list of columns in `state[key]`. */
export function chooser(details, key, choices, limit) {
  const initial = state[key];
  const search = html("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": `Find ${key}`,
    oninput: draw,
  });
  const list = html("div", { class: "choices" });
  const matching = () =>
    choices.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()));

  function choose(columns) {
    update({ [key]: columns.slice(0, limit) });
    draw();
  }

  function draw() {
    const found = matching();
    const box = (column) =>
      html("input", {
        type: "checkbox",
        "data-key": column.name,
        checked: state[key].includes(column) || column === state.metric?.column,
        disabled:
          column === state.metric?.column || (state[key].length >= limit && !state[key].includes(column)),
        onchange: () => choose(toggled(state[key], column)),
      });
    fill(
      list,
      found
        .slice(0, MAX_LISTED)
        .map((column) => html("label", { title: column.name }, box(column), column.name)),
      found.length > MAX_LISTED &&
        html("p", { class: "note" }, `Type to find ${whole(found.length - MAX_LISTED)} more.`),
    );
  }

  const actions = html(
    "div",
    { class: "bar" },
    search,
    button({ onclick: () => choose([...new Set([...state[key], ...matching()])]) }, "All"),
    button({ onclick: () => choose(initial) }, "Reset"),
  );
  details.append(html("div", { class: "menu" }, actions, list));
  details.addEventListener("toggle", draw);
  details.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    details.open = false;
    details.firstElementChild.focus();
  });
  document.addEventListener("pointerdown", (event) => {
    if (!details.contains(event.target)) details.open = false;
  });
}
