// The chain of runs and files that a run is part of, from the sources down: one to a row, joined on the left.
import { cell, detailsOf, isStep, report } from "./data.js";
import { html, note, svg } from "./dom.js";
import { childLinks, memberName, parentLinks } from "./family.js";
import { baseName, clipped, counted, exact, whole } from "./values.js";

const MAX_ANCESTORS = 60;
const MAX_DESCENDANTS = 12;
const MAX_FILES = 5;
const ROW = 26;
const LANE = 11;
const DOT = 4.5;

/** Nothing where only weights join the runs, since their family says that. */
export function drawChain(run) {
  const [above, below] = [reached(run, parentLinks, "parent"), reached(run, childLinks, "child")];
  const shown = new Set([...above.slice(0, MAX_ANCESTORS), run, ...below.slice(0, MAX_DESCENDANTS)]);
  if ([...shown].flatMap(parentLinks).every((link) => link.isDescent || !shown.has(link.parent)))
    return undefined;
  const { rows, edges } = laidOut(parentsFirst(shown), run);
  const lanes = lanesOf(edges);
  const x = DOT + 2 + LANE * Math.max(0, ...lanes);
  const y = (row) => ROW * (row + 0.5);
  const path = ({ from, to }, lane) =>
    lane
      ? `M${x} ${y(from)}h${LANE - lane * LANE}q${-LANE} 0 ${-LANE} ${LANE}V${y(to) - LANE}q0 ${LANE} ${LANE} ${LANE}H${x}`
      : `M${x} ${y(from)}V${y(to)}`;
  const picture = svg(
    "svg",
    { width: x + DOT + 2, height: ROW * rows.length, "aria-hidden": "true" },
    edges.map((edge, index) =>
      svg("path", {
        class: edge.certain ? "edge" : "edge unsure",
        "data-from": edge.from,
        "data-to": edge.to,
        d: path(edge, lanes[index]),
      }),
    ),
    rows.map(({ kind }, row) => svg("circle", { "data-kind": kind, cx: x, cy: y(row), r: DOT })),
  );
  const list = rows.map(({ kind, content, isCurrent }) =>
    html(
      "li",
      { "data-kind": kind, "aria-current": isCurrent && "true", style: { height: `${ROW}px` } },
      content,
    ),
  );
  const hidden = above.length + below.length + 1 - shown.size;
  return [
    html("div", { class: "scroll chain", tabindex: 0 }, picture, html("ol", {}, list)),
    hidden > 0 &&
      html("p", { class: "note small" }, `And ${whole(hidden)} more: see lineage trace and lineage impact.`),
  ];
}

/** Nearest first. */
function reached(run, linksOf, end) {
  const found = new Set([run]);
  for (const member of found) for (const link of linksOf(member)) found.add(link[end]);
  return [...found].slice(1);
}

function parentsFirst(members) {
  const [seen, ordered] = [new Set(), []];
  const visit = (member) => {
    if (seen.has(member) || !members.has(member)) return;
    seen.add(member);
    for (const link of parentLinks(member)) visit(link.parent);
    ordered.push(member);
  };
  members.forEach(visit);
  return ordered;
}

/** Each run comes after the sources that it is the first to read, and before the files that it wrote. */
function laidOut(members, run) {
  const [rows, edges, places] = [[], [], new Map()];
  const fileRow = (key, kind, path, remark) => {
    const name = html("span", { class: "title", title: clipped(path, 500) }, clipped(baseName(path), 60));
    if (!places.has(key)) places.set(key, rows.push({ kind, content: [name, remark && note(remark)] }) - 1);
    return places.get(key);
  };
  // Many files get one row, which only links of the very same files share.
  const pathsOf = (link) =>
    link.paths.length && link.paths.length <= MAX_FILES
      ? link.paths
      : [`${link.paths.join("\n")}/${link.checkpoint}`];
  for (const member of members) {
    const { sources, outputs } = filesOf(member);
    const read = sources.map(({ path, digest }) => fileRow(`${digest} ${path}`, "source", path, "source"));
    const to = rows.push(runRow(member, run)) - 1;
    edges.push(...read.map((from) => ({ from, to, certain: true })));
    for (const link of parentLinks(member)) {
      const froms = pathsOf(link).map((path) => places.get(`${link.parent} ${path}`));
      edges.push(...froms.filter((from) => from >= 0).map((from) => ({ from, to, certain: link.certain })));
    }
    const passedOn = childLinks(member).filter(({ child }) => members.includes(child));
    for (const path of new Set([...outputs, ...passedOn.flatMap(pathsOf)]))
      edges.push({ from: to, to: fileRow(`${member} ${path}`, "file", path), certain: true });
  }
  return { rows, edges };
}

/** Its first few sources, which no run wrote, and its first few outputs. */
function filesOf(member) {
  if (member >= report.count) return { sources: [], outputs: [] };
  const { parts, sources, inputs, artifacts } = detailsOf(member);
  const linked = parentLinks(member).flatMap((link) => link.reads);
  const unlinked = [...parts[sources], ...inputs].filter(({ path }) => !linked.includes(path));
  const rest = unlinked.length > MAX_FILES && {
    path: counted(unlinked.length - MAX_FILES, "more file"),
    digest: member,
  };
  return {
    sources: [...unlinked.slice(0, MAX_FILES), rest].filter(Boolean),
    outputs: artifacts.slice(0, MAX_FILES).map(({ path }) => path),
  };
}

function runRow(member, run) {
  const isListed = member < report.count;
  const command = isListed && exact(cell(member, "command"));
  const isPartial = isListed && detailsOf(member).unseen?.length !== 0;
  return {
    kind: isStep(member) ? "step" : "training",
    isCurrent: member === run,
    content: [
      memberName(member),
      command && html("code", { class: "note", title: command }, clipped(command, 90)),
      isPartial && html("span", { class: "badge", "data-label": "silent" }, "may have used more files"),
    ],
  };
}

/** Lane 0 joins neighbours. Other edges share a lane only with those that leave the same row. */
function lanesOf(edges) {
  const lanes = [];
  const shortFirst = [...edges.keys()].sort(
    (a, b) => edges[a].to - edges[a].from - edges[b].to + edges[b].from,
  );
  for (const index of shortFirst) {
    const { from, to } = edges[index];
    const isInTheWay = (other) => other.from !== from && other.from <= to && other.to >= from;
    const taken = new Set(lanes.filter((_, other) => isInTheWay(edges[other])));
    let lane = to - from > 1 ? 1 : 0;
    while (lane && taken.has(lane)) lane++;
    lanes[index] = lane;
  }
  return lanes;
}
