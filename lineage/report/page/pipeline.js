// A data pipeline as a graph: sources on the left, branches one above the other, arrows to the last stage.
import { html } from "./dom.js";
import { clipped, exact } from "./values.js";

export function drawPipeline(number, parts) {
  const stage = parts[number];
  return html(
    "div",
    { class: "flow" },
    stage.children.length > 0 &&
      html(
        "div",
        { class: "inputs" },
        stage.children.map((child) => drawPipeline(child, parts)),
      ),
    html(
      "div",
      { class: stage.children.length ? "stage" : "stage source" },
      described(stage),
      stage.operations.map((each) => html("div", { class: "operation" }, described(parts[each]))),
    ),
  );
}

const described = ({ name, params }) => [html("strong", {}, name), params.map(parameter)];

function parameter([key, value]) {
  const text = exact(value);
  return html(
    "div",
    { class: "parameter", title: clipped(`${key}: ${text}`, 1000) },
    html("span", { class: "note" }, key),
    " ",
    clipped(text, 60),
  );
}
