// A network as a tree of layers. A branch is laid out when it is first unfolded.
import { fill, html, note } from "./dom.js";
import { clipped, exact, whole } from "./values.js";

export const drawLayers = ({ layers, parts }) =>
  layers.length > 0 &&
  html(
    "div",
    { class: "layers" },
    layers.map((root) => branch(parts[root], parts, true)),
  );

function branch(layer, parts, open) {
  if (!layer.children.length) return html("div", { class: "layer" }, line(layer));
  const inside = html("div", { class: "inside" });
  const unfold = () =>
    fill(
      inside,
      layer.children.map((child) => branch(parts[child], parts, layer.children.length === 1)),
    );
  if (open) unfold();
  const ontoggle = () => inside.hasChildNodes() || unfold();
  return html("details", { open, ontoggle }, html("summary", { class: "layer" }, line(layer)), inside);
}

function line({ name, type, repeats, shapes, frozen, settings }) {
  const shape = ([key, sizes]) =>
    html(
      "span",
      { class: "shape" },
      note(key),
      ` ${sizes.join("×") || "scalar"}`,
      frozen.includes(key) && html("span", { class: "frozen" }, " frozen"),
    );
  const text = settings.map(([key, value]) => `${key}=${exact(value)}`).join(", ");
  return [
    name && html("span", {}, name),
    html("strong", {}, type),
    repeats > 1 && html("span", { class: "tag" }, `× ${whole(repeats)}`),
    shapes.map(shape),
    text && html("span", { class: "note", title: text }, clipped(text, 100)),
  ];
}
