// A drop-down list of columns to tick, for the table and for the axes.
import { button, fill, html } from "./dom.js";
import { firstView, state, toggled, update, watch } from "./state.js";
import { whole } from "./values.js";

const MAX_LISTED = 200;

/** Edits the list of columns in `state[key]`. `follow` gives what else changes with the list. */
export function chooser(details, key, choices, limit, follow = () => ({})) {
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
    const chosen = columns.slice(0, limit);
    update({ [key]: chosen, ...follow(chosen) });
  }

  function draw() {
    if (!details.open) return;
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
    button({ onclick: () => choose(firstView[key]) }, "Reset"),
  );
  details.append(html("div", { class: "menu" }, actions, list));
  watch([key, "metric"], draw);
  // At once, and not on the `toggle` event, so that the next key already goes to the search field.
  details.firstElementChild.addEventListener("click", (event) => {
    event.preventDefault();
    details.open = !details.open;
    draw();
    if (details.open && event.pointerType !== "touch") search.focus();
  });
  details.addEventListener("focusout", ({ relatedTarget }) => {
    if (relatedTarget && !details.contains(relatedTarget)) details.open = false;
  });
  details.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    details.open = false;
    details.firstElementChild.focus();
  });
  document.addEventListener("pointerdown", (event) => {
    if (!details.contains(event.target)) details.open = false;
  });
}
