// A run's lineage as one graph: what went in, the run, its checkpoints, and what came of them.
// What came of a known checkpoint stands to its right. All else stands below the checkpoints, joined to the run.
import { badges, runName } from "./badges.js";
import { cell, isStep } from "./data.js";
import { fill, html, note, svg } from "./dom.js";
import { childLinks, memberName, more, parentLinks } from "./family.js";
import { scoreColumns, scoresText } from "./records.js";
import { baseName, brief, clipped, counted, exact, sizeText, whole } from "./values.js";

const LAST_CHECKPOINTS = 3;
const MAX_NODES = 8;
const MAX_NAMED = 3;
const MAX_SCORES = 3;

export function drawGraph(run, details) {
  const edges = [];
  const centre = isStep(run) ? stepNode(run) : trainingNode(run, details);
  const outputs = outputNodes(run, details);
  const [checkpoints, box] = checkpointNodes(run, details, outputs);
  if (box) edges.push([centre, box]);

  const into = ({ drawn, certain = true }) => {
    edges.push([drawn, centre, !certain]);
    return drawn;
  };
  const outOf = ({ drawn, files, certain = true }) => {
    const starts = files.length ? files.map((file) => checkpoints.get(file)) : [centre];
    for (const start of starts) edges.push([start, drawn, !certain]);
    return drawn;
  };
  // In the order of their checkpoints, so that the edges do not cross.
  const byCheckpoint = (a, b) => (a.files?.[0] ?? 0) - (b.files?.[0] ?? 0);
  const stack = (items, link, first) =>
    (first || items.length > 0) &&
    html(
      "div",
      { class: "stack" },
      first,
      items.slice(0, MAX_NODES).sort(byCheckpoint).map(link),
      more(items.slice(MAX_NODES), link, "div"),
    );
  const inputs = inputNodes(run, details);
  if (!inputs.length && !outputs.length && !box) return undefined;

  const picture = svg("svg", { "aria-hidden": "true" });
  const stacks = [
    stack(inputs, into),
    stack([], into, centre),
    stack(
      outputs.filter(({ files }) => !files.length),
      outOf,
      box,
    ),
    stack(
      outputs.filter(({ files }) => files.length),
      outOf,
    ),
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
        "A dashed line: the record does not say for certain which file it was.",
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
const fileFacts = ({ size, digest, files }) =>
  joined(files && counted(files, "file"), size !== undefined && sizeText(size), shortDigest(digest));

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

const stepNode = (run) =>
  node("step", "Step", runName(run), clipped(exact(cell(run, "command")), 160), badges(run));

/** A line such as "written by clean", for the runs at one end of some links. */
function runsLine(verb, links, end) {
  const members = [...new Set(links.map((link) => link[end]))];
  return (
    members.length > 0 && [
      `${links.every(({ certain }) => certain) ? "" : "perhaps "}${verb} by `,
      members.slice(0, MAX_NAMED).map((member, index) => [index > 0 && ", ", memberName(member, "aside")]),
      members.length > MAX_NAMED && ` and ${whole(members.length - MAX_NAMED)} more`,
    ]
  );
}

/** Each is `drawn`, and may not be `certain`. */
function inputNodes(run, details) {
  const [sources, inputs] = [details.parts[details.sources], details.inputs];
  const linksTo = (path) => parentLinks(run).filter(({ reads }) => reads.includes(path));
  const writers = (path) => runsLine("written", linksTo(path), "parent");
  const parents = parentLinks(run).filter(({ isDescent, reads }) => isDescent || !reads.length);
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
      writers(source.path),
    );
  };
  const code =
    (script || commit) && node("code", "Code", script ? fileName(script) : cell(run, "git_branch"), version);
  return [
    ...(sources.length || !inMemory ? sources : [inMemory]).map((source) => ({ drawn: data(source) })),
    ...(code ? [{ drawn: code }] : []),
    ...parents.map(({ role, parent, checkpoint, certain }) => ({
      drawn: node("parent", role ?? "Started from", memberName(parent, "aside"), checkpoint),
      certain,
    })),
    ...inputs
      .filter(({ path }) => !linksTo(path).some((link) => parents.includes(link)))
      .map((input) => ({
        drawn: node(
          "input",
          input.role ?? "Input",
          fileName(input.path),
          fileFacts(input),
          writers(input.path),
        ),
      })),
  ];
}

/** The last ones, and those that something came of, by their numbers. */
function checkpointNodes(run, { checkpoints, checkpointCount }, outputs) {
  const used = new Set(outputs.flatMap(({ files }) => files));
  const wanted = checkpoints.filter(
    ([file], place) => used.has(file) || place >= checkpoints.length - LAST_CHECKPOINTS,
  );
  const byNumber = new Map(
    [...childLinks(run).flatMap(({ rows }) => rows), ...wanted].map((row) => [row[0], row]),
  );
  const shown = [...byNumber.values()].sort((a, b) => a[0] - b[0]);
  const nodes = new Map(
    shown.map(([file, name, epoch, , size, fate, scores]) => [
      file,
      html(
        "div",
        { class: "saved" },
        html("div", { class: "title" }, clipped(name, 60)),
        note(joined(epoch !== null && `epoch ${epoch}`, size !== null && sizeText(size), fate)),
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

/** Each is `drawn`, has the numbers of the checkpoint `files` that it came of, and may not be `certain`. */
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
      evaluation.name ? `Evaluated: ${evaluation.name}` : "Evaluated",
      scores,
      columns.length > MAX_SCORES && `and ${whole(columns.length - MAX_SCORES)} more`,
      evaluation.data && ["on ", dataName(evaluation.data)],
    );
  };
  const readersOf = (path) => childLinks(run).filter(({ paths }) => paths.includes(path));
  const output = (artifact) =>
    node(
      "shipped",
      "Output",
      fileName(artifact.path),
      fileFacts(artifact),
      runsLine("read", readersOf(artifact.path), "child"),
    );
  const heading = ({ role, isDescent }) => (!isDescent ? "Read by" : role ? `As ${role} of` : "Continued by");
  const isOfOutput = ({ rows, paths }) =>
    !rows.length && details.artifacts.some(({ path }) => paths.includes(path));
  const from = ({ file }) => (file === undefined ? [] : [file]);
  return [
    ...details.evaluations.map((evaluation) => ({ drawn: scored(evaluation), files: from(evaluation) })),
    ...details.artifacts.map((artifact) => ({ drawn: output(artifact), files: from(artifact) })),
    ...childLinks(run)
      .filter((link) => !isOfOutput(link))
      .map((link) => ({
        drawn: node(
          "child",
          heading(link),
          memberName(link.child, "aside"),
          !link.rows.length && `from ${link.checkpoint}`,
        ),
        files: link.rows.map(([file]) => file),
        certain: link.certain && (link.rows.length < 2 || link.role !== null),
      })),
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
