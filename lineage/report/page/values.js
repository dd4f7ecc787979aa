// A value is undefined (unknown), a boolean, a text or a number. A number that JSON would spoil (NaN,
// an infinity, a huge integer) comes as a list that holds its spelling.

export const isNumeric = (value) => typeof value === "number" || Array.isArray(value);

export const numberOf = (value) => (isNumeric(value) ? Number(value) : NaN);

export const exact = (value) => (value === undefined ? "" : String(value));

export function brief(value) {
  if (value === undefined) return "–";
  if (typeof value !== "number") return value === "" ? '""' : String(value);
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return Number(value.toPrecision(3)).toExponential();
  return String(size >= 1000 ? Math.round(value) : Number(value.toPrecision(4)));
}

export const whole = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function clipped(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

const collator = new Intl.Collator("en", { numeric: true });

/** Numbers by size, then texts with run_2 before run_10. */
export function compare(a, b) {
  if (isNumeric(a) !== isNumeric(b)) return isNumeric(a) ? -1 : 1;
  return numberOf(a) - numberOf(b) || collator.compare(exact(a), exact(b));
}

/** NaN and unknown have no place in an order, so they come last in both directions. */
export const isOrdered = (value) => value !== undefined && !(isNumeric(value) && Number.isNaN(Number(value)));

export const median = (sorted) => sorted[(sorted.length - 1) >> 1] / 2 + sorted[sorted.length >> 1] / 2;
