// A run's lineage as one graph: what went in, the training, its checkpoints, and what came of them.
import { badges, runName } from "./badges.js";
import { cell } from "./data.js";
import { fill, html, note, svg } from "./dom.js";
import { childLinks, memberName, more, parentLinks } from "./family.js";
import { scoreColumns, scoresText } from "./records.js";
import { baseName, brief, clipped, counted, exact, sizeText, whole } from "./values.js";

const LAST_CHECKPOINTS = 3;
const MAX_NODES = 8;
const MAX_SCORES = 3;

export function drawGraph(run, details) {
  const edges = [];
  const training = trainingNode(run, details);
  const [checkpoints, box] = checkpointNodes(run, details);
  if (box) edges.push([training, box]);

  const into = ([drawn, certain = true]) => {
    edges.push([drawn, training, !certain]);
    return drawn;
  };
  const outOf = ([drawn, file, certain = true]) => {
    edges.push([
      checkpoints.get(file) ?? box ?? training,
      drawn,
      !certain || (box && !checkpoints.has(file)),
    ]);
    return drawn;
  };
  // In the order of their checkpoints, so that the edges do not cross.
  const byCheckpoint = (a, b) => (a[1] ?? Number.MAX_SAFE_INTEGER) - (b[1] ?? Number.MAX_SAFE_INTEGER);
  const stack = (items, link, order = () => 0) =>
    html(
      "div",
      { class: "stack" },
      items.slice(0, MAX_NODES).sort(order).map(link),
      more(items.slice(MAX_NODES), link, "div"),
    );
  const [inputs, outputs] = [inputNodes(run, details), outputNodes(run, details)];
  if (!inputs.length && !outputs.length && !box) return undefined;

  const picture = svg("svg", { "aria-hidden": "true" });
  const stacks = [
    inputs.length > 0 && stack(inputs, into),
    html("div", { class: "stack" }, training),
    box,
    outputs.length > 0 && stack(outputs, outOf, byCheckpoint),
  ];
  const graph = html("div", { class: "lineage" }, picture, stacks);
  const observer = new ResizeObserver(() =>
    fill(
      picture,
      edges.map((each) => edge(graph, ...each)),
    ),
  );
  for (const part of [graph, ...graph.querySelectorAll(".stack")]) observer.observe(part);
  return [
    html("div", { class: "scroll", tabindex: 0 }, graph),
    edges.some(([, , isUnsure]) => isUnsure) &&
      html(
        "p",
        { class: "note small" },
        "A dashed line: the record does not say for certain which checkpoint it was.",
      ),
  ];
}

const node = (kind, heading, title, ...facts) =>
  html(
    "div",
    { class: "node", "data-kind": kind },
    html("h3", {}, heading),
    html("div", { class: "title" }, title),
    facts.filter(Boolean).map((fact) => html("div", { class: "note" }, fact)),
  );

const fileName = (path) => html("span", { title: path }, clipped(baseName(path), 60));
/** With the folder above it, since `train` or `test` alone says little. */
const dataName = (path) =>
  html("span", { title: path }, clipped(path.split("/").filter(Boolean).slice(-2).join("/"), 60));
const joined = (...facts) => facts.filter(Boolean).join(" · ");
const shortDigest = (digest) => digest?.replace(/^(\w+:)?(\w{12})\w+$/, "$2");
const fileFacts = ({ size, digest }) => joined(size !== undefined && sizeText(size), shortDigest(digest));

function trainingNode(run, { attempts }) {
  const [epochs, parameters] = [cell(run, "epoch"), cell(run, "parameters")];
  return node(
    "training",
    "Training",
    runName(run),
    joined(cell(run, "network"), parameters && `${whole(parameters)} parameters`),
    joined(
      cell(run, "optimizer"),
      epochs && counted(epochs, "epoch"),
      attempts.length > 0 && counted(attempts.length, "attempt"),
    ),
    badges(run),
  );
}

/** Each with whether it is certain. */
function inputNodes(run, details) {
  const [sources, inputs] = [details.parts[details.sources], details.inputs];
  const links = parentLinks(run);
  const rows = cell(run, "train_dataset_size");
  const digest = cell(run, "train_dataset_digest");
  const inMemory = (digest || rows) && { digest };
  const [script, commit] = [cell(run, "script"), cell(run, "git_commit")];
  const version =
    commit && `commit ${exact(commit).slice(0, 10)}${cell(run, "git_dirty") ? ", with changes" : ""}`;
  const data = (source) => {
    const size = sources.length <= 1 && rows !== undefined && counted(rows, "row");
    return node(
      "data",
      "Data",
      source.path ? dataName(source.path) : source.digest ? "In memory" : "Place not recorded",
      joined(size, shortDigest(source.digest)),
    );
  };
  const isLinked = ({ role, path }) =>
    links.some(
      (link) =>
        link.role === role &&
        (link.checkpoint === baseName(path) || inputs.filter((each) => each.role === role).length === 1),
    );
  return [
    ...(sources.length || !inMemory ? sources : [inMemory]).map((source) => [data(source)]),
    ...(script || commit
      ? [[node("code", "Code", script ? fileName(script) : cell(run, "git_branch"), version)]]
      : []),
    ...links.map((link) => [
      node("parent", link.role ?? "Started from", memberName(link.parent, "aside"), link.checkpoint),
      link.certain,
    ]),
    ...inputs
      .filter((input) => !isLinked(input))
      .map((input) => [node("input", input.role ?? "Input", fileName(input.path), fileFacts(input))]),
  ];
}

/** The last ones, and those that something came of, by their numbers. */
function checkpointNodes(run, { checkpoints, checkpointCount, evaluations, artifacts }) {
  const used = new Set([...evaluations, ...artifacts, ...childLinks(run)].map(({ file }) => file));
  const shown = checkpoints.filter(
    ([file], place) => used.has(file) || place >= checkpoints.length - LAST_CHECKPOINTS,
  );
  const nodes = new Map(
    shown.map(([file, name, epoch, , size, rotated, scores]) => [
      file,
      html(
        "div",
        { class: "saved" },
        html("div", { class: "title" }, clipped(name, 60)),
        note(
          joined(epoch !== null && `epoch ${epoch}`, size !== null && sizeText(size), rotated && "deleted"),
        ),
        html("div", { class: "note" }, scoresText(scores.slice(0, 1))),
      ),
    ]),
  );
  const rest = checkpointCount - shown.length;
  const box = html(
    "div",
    { class: "node", "data-kind": "checkpoints" },
    html("h3", {}, "Checkpoints"),
    [...nodes.values()],
    rest > 0 && note(`and ${whole(rest)} more`),
  );
  return [nodes, shown.length ? box : undefined];
}

/** Each with the number of the checkpoint that it came of, and whether that is certain. */
function outputNodes(run, details) {
  const scored = (evaluation) => {
    const columns = scoreColumns(run, evaluation, details);
    const label = (column) =>
      column.name.slice(`metrics.${evaluation.name ? `${evaluation.name}.` : ""}`.length);
    const scores = columns
      .slice(0, MAX_SCORES)
      .map((column) =>
        html("div", {}, `${clipped(label(column), 30)} ${clipped(brief(column.at(run)), 20)}`),
      );
    return node(
      "score",
      evaluation.name ? `Scored: ${evaluation.name}` : "Scored",
      scores,
      columns.length > MAX_SCORES && `and ${whole(columns.length - MAX_SCORES)} more`,
      evaluation.data && ["on ", dataName(evaluation.data)],
    );
  };
  return [
    ...details.evaluations.map((evaluation) => [scored(evaluation), evaluation.file]),
    ...details.artifacts.map((artifact) => [
      node("shipped", "Shipped", fileName(artifact.path), fileFacts(artifact)),
      artifact.file,
    ]),
    ...childLinks(run).map((link) => [
      node("child", link.role ? `As ${link.role} of` : "Continued by", memberName(link.child, "aside")),
      link.file,
      link.certain,
    ]),
  ];
}

function edge(graph, from, to, isUnsure) {
  const [origin, start, end] = [graph, from, to].map((each) => each.getBoundingClientRect());
  const [x1, x2] = [start.right - origin.left, end.left - origin.left];
  const [y1, y2] = [start, end].map((box) => box.top + box.height / 2 - origin.top);
  const middle = (x1 + x2) / 2;
  return [
    svg("path", {
      class: isUnsure ? "edge unsure" : "edge",
      d: `M${x1} ${y1}C${middle} ${y1} ${middle - 4} ${y2} ${x2 - 6} ${y2}`,
    }),
    svg("path", { class: "arrow", d: `M${x2} ${y2}l-7 -3.5v7z` }),
  ];
}
