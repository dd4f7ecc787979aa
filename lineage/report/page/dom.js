// Every node is made here, from text nodes and attributes, so recorded text can never become markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (attributes, ...children) =>
  html("button", { type: "button", ...attributes }, ...children);

/** Replaces a node's children. The keyboard's focus passes to the new node with the same `data-key`. */
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren();
  build(node, {}, children);
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      for (const [property, setting] of Object.entries(value)) node.style.setProperty(property, setting);
    } else if (typeof value === "function") {
      node.addEventListener(name.slice("on".length), value);
    } else if (isPresent(value)) {
      node.setAttribute(name, value === true ? "" : value);
    }
  }
  for (const child of children.flat(Infinity)) if (isPresent(child)) node.append(child);
  return node;
}

/** A button that stays pressed. */
export const toggle = (key, pressed, onclick, ...children) =>
  button({ "data-key": key, "aria-pressed": String(pressed), onclick }, ...children);

/** A name such as `min.train_loss`, which wraps at its separators. */
export const wrappable = (name) => name.split(/(?<=[_/]|\.(?!\d))/).map((part) => [part, html("wbr", {})]);

export const note = (...children) => html("span", { class: "note" }, ...children);

export const notice = (kind, title, ...content) =>
  html("div", { class: `notice ${kind}` }, html("strong", {}, title), " ", content);

/** A table that scrolls sideways where it is too wide. Columns that are empty in every row are left out. */
export function grid(name, headers, rows) {
  const used = (_, index) => rows.some((row) => isPresent(row[index]) && row[index] !== "");
  const line = (tag, cells) =>
    html(
      "tr",
      {},
      cells.filter(used).map((cell) => html(tag, {}, cell)),
    );
  return html(
    "div",
    { class: "scroll", tabindex: 0 },
    html(
      "table",
      { class: `records ${name}` },
      html("thead", {}, line("th", headers)),
      html(
        "tbody",
        {},
        rows.map((row) => line("td", row)),
      ),
    ),
  );
}

const isPresent = (value) => value !== false && value !== null && value !== undefined;
