// How a run is named and marked, wherever it appears.
import { labelsOf, nameOf } from "./data.js";
import { button, html } from "./dom.js";
import { update } from "./state.js";

export const badge = (label) => html("span", { class: "badge", "data-label": label }, label);

export const badges = (run) => labelsOf(run).map(badge);

export const swatch = (background) => html("i", { class: "swatch", style: { background } });

export const runLink = (run) =>
  button(
    { class: "link", "data-key": `open ${run}`, title: nameOf(run), onclick: () => update({ opened: run }) },
    nameOf(run),
  );
