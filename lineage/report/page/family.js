// A run's family as a tree, from its oldest known ancestor down.
import { runLink } from "./badges.js";
import { report } from "./data.js";
import { html } from "./dom.js";
import { state } from "./state.js";
import { brief, whole } from "./values.js";

const MAX_CHILDREN = 12;
const MAX_DEPTH = 30;
const { links, others } = report.families;

const nameNode = (member) =>
  member < report.count ? runLink(member) : html("span", {}, others[member - report.count]);

export function drawFamily(run) {
  const line = [run];
  const parentOf = (member) => links.find((link) => link.child === member && !line.includes(link.parent));
  for (let link = parentOf(run); link && line.length < MAX_DEPTH; link = parentOf(link.parent))
    line.unshift(link.parent);
  if (line.length === 1 && !links.some((link) => link.parent === run)) return undefined;
  const drawn = new Set();

  function branch(member, link, depth) {
    const children = drawn.has(member) ? [] : links.filter((each) => each.parent === member);
    drawn.add(member);
    const room = depth < 2 * MAX_DEPTH && drawn.size < 10 * MAX_CHILDREN ? MAX_CHILDREN : 0;
    const shown = children.filter((each, index) => index < room || line.includes(each.child));
    const rest = children.length - shown.length;
    return html(
      "li",
      { "aria-current": member === run && "true" },
      html("div", { class: "member" }, nameNode(member), score(member), link && origin(link)),
      children.length > 0 &&
        html(
          "ul",
          {},
          shown.map((each) => branch(each.child, each, depth + 1)),
          rest > 0 && html("li", { class: "note" }, `and ${whole(rest)} more`),
        ),
    );
  }

  return html("ul", { class: "family" }, branch(line[0], undefined, 0));
}

function score(member) {
  const value = member < report.count ? state.metric?.column.at(member) : undefined;
  return value !== undefined && html("span", {}, `${state.metric.column.label} ${brief(value)}`);
}

function origin(link) {
  const rivals = links.filter((each) => each.child === link.child && each !== link).slice(0, MAX_CHILDREN);
  return html(
    "span",
    { class: "note" },
    `${link.certain ? "from" : "perhaps from"} ${link.checkpoint} (${link.evidence})`,
    rivals.map(({ parent }) => [", or from ", nameNode(parent)]),
  );
}
