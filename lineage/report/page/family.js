// The links between runs, and a run's family as a tree: whose weights it descends from, and who from its own.
import { runLink } from "./badges.js";
import { report } from "./data.js";
import { button, html, note } from "./dom.js";
import { state } from "./state.js";
import { brief, grouped, whole } from "./values.js";

const MAX_CHILDREN = 12;
const MAX_DEPTH = 30;
const MORE_AT_ONCE = 200;
const { links, others } = report.families;
const [byChild, byParent] = [grouped(links, (link) => link.child), grouped(links, (link) => link.parent)];

export const parentLinks = (member) => byChild.get(member) ?? [];
export const childLinks = (member) => byParent.get(member) ?? [];

export const memberName = (member, look) =>
  member < report.count ? runLink(member, look) : html("span", {}, others[member - report.count]);

/** A button that puts the next items in its own place, and hands the focus to the first control in them. */
export function more(items, draw, wrap) {
  if (!items.length) return undefined;
  const onclick = () => {
    const drawn = items.slice(0, MORE_AT_ONCE).map(draw);
    holder.replaceWith(...drawn, more(items.slice(MORE_AT_ONCE), draw, wrap) ?? "");
    const first = drawn[0].querySelector("button") ?? Object.assign(drawn[0], { tabIndex: -1 });
    first.focus();
  };
  const holder = html(
    wrap,
    { class: "more" },
    button({ class: "aside", onclick }, `Show ${whole(items.length)} more`),
  );
  return holder;
}

const parentsOf = (member) => parentLinks(member).filter(({ isDescent }) => isDescent);
const childrenOf = (member) => childLinks(member).filter(({ isDescent }) => isDescent);

/** The members from the oldest ancestor down to the link's child. */
function lineTo(last) {
  const line = [last.child];
  // The line of descent goes by whose weights a run started from, and else by a teacher or the like.
  const parentOf = (member) => {
    const candidates = parentsOf(member).filter((link) => !line.includes(link.parent));
    return candidates.find((link) => !link.role) ?? candidates[0];
  };
  for (let link = last; link && line.length < MAX_DEPTH; link = parentOf(link.parent))
    line.unshift(link.parent);
  return line;
}

/** One tree for its parent's family, and one for that of each teacher or the like who is not in it. */
export function drawFamily(run) {
  const parents = parentsOf(run).toSorted((a, b) => Boolean(a.role) - Boolean(b.role));
  const drawn = new Set();
  if (!parents.length) return childrenOf(run).length > 0 && tree(run, [run], drawn);
  return parents.map((link) => !drawn.has(link.parent) && tree(run, lineTo(link), drawn));
}

function tree(run, line, drawn) {
  function branch(member, link, depth) {
    // Of a member that was drawn before, only the way down to the run is drawn again.
    const leadsDown = (each) => line[depth] === member && line[depth + 1] === each.child;
    const children = childrenOf(member).filter((each) => !drawn.has(member) || leadsDown(each));
    drawn.add(member);
    const room =
      member === run || (depth < 2 * MAX_DEPTH && drawn.size < 10 * MAX_CHILDREN) ? MAX_CHILDREN : 0;
    const shown = new Set(children.filter((each, index) => index < room || line.includes(each.child)));
    const draw = (each) => branch(each.child, each, depth + 1);
    return html(
      "li",
      { "aria-current": member === run && "true" },
      html("div", { class: "member" }, memberName(member), score(member), link && origin(link)),
      children.length > 0 &&
        html(
          "ul",
          {},
          [...shown].map(draw),
          more(
            children.filter((each) => !shown.has(each)),
            draw,
            "li",
          ),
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
  const rivals = parentsOf(link.child).filter((each) => each !== link && !each.role && !link.role);
  const how = link.role ? `with ${link.checkpoint} as ${link.role}` : `from ${link.checkpoint}`;
  return note(
    link.certain ? how : `perhaps ${how}`,
    !link.role && link.evidence && ` (${link.evidence})`,
    rivals.map(({ parent }) => [", or from ", memberName(parent)]),
  );
}
