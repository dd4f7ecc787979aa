// Drop-down lists of columns that can be searched: to tick for the table or the axes, or to choose a metric.
import { button, fill, html } from "./dom.js";
import { firstView, state, toggled, update, watch } from "./state.js";
import { whole } from "./values.js";

const MAX_LISTED = 200;

/** Edits the list of columns in `state[key]`. `follow` gives what else changes with the list. */
export function chooser(details, key, choices, limit, follow) {
  function choose(columns) {
    const chosen = columns.slice(0, limit);
    update({ [key]: chosen, ...follow(chosen) });
  }
  const box = (column) =>
    html("input", {
      type: "checkbox",
      "data-key": column.name,
      checked: state[key].includes(column) || column === state.metric?.column,
      disabled:
        column === state.metric?.column || (state[key].length >= limit && !state[key].includes(column)),
      onchange: () => choose(toggled(state[key], column)),
    });
  dropDown(
    details,
    key,
    choices,
    (column) => html("label", { title: column.name }, box(column), column.name),
    [
      button({ onclick: () => choose([...new Set([...state[key], ...matching(details, choices)])]) }, "All"),
      button({ onclick: () => choose(firstView[key]) }, "Reset"),
    ],
  );
}

/** Chooses one of the columns, and closes. */
export function picker(details, key, choices, choose) {
  const entry = (column) => {
    const onclick = () => {
      close(details);
      choose(column);
    };
    return button({ title: column.name, onclick }, column.label);
  };
  dropDown(details, key, choices, entry, []);
}

function matching(details, choices) {
  const words = details.querySelector("[type=search]").value.toLowerCase().split(/\s+/);
  return choices.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
}

function close(details) {
  details.open = false;
  details.firstElementChild.focus();
}

function dropDown(details, key, choices, entry, actions) {
  const search = html("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": `Find ${key}`,
    oninput: draw,
  });
  const list = html("div", { class: "choices" });

  function draw() {
    if (!details.open) return;
    const found = matching(details, choices);
    fill(
      list,
      found.slice(0, MAX_LISTED).map(entry),
      found.length > MAX_LISTED &&
        html("p", { class: "note" }, `Type to find ${whole(found.length - MAX_LISTED)} more.`),
    );
  }

  details.append(html("div", { class: "menu" }, html("div", { class: "bar" }, search, actions), list));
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
  details.addEventListener("keydown", (event) => event.key === "Escape" && close(details));
  document.addEventListener("pointerdown", (event) => {
    if (!details.contains(event.target)) details.open = false;
  });
}
