// A value is undefined (unknown), a boolean, a text or a number. A number that JSON would spoil (NaN,
// an infinity, a huge integer) comes as a list that holds its spelling.

const USUAL_DIGITS = 4;
/** Numbers that agree this far differ only by the noise of arithmetic. */
const MAX_DIGITS = 12;
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export const isNumeric = (value) => typeof value === "number" || Array.isArray(value);

export const numberOf = (value) => (isNumeric(value) ? Number(value) : NaN);

export const exact = (value) => (value === undefined || value === null ? "" : String(value));

export function brief(value, digits = digitsFor([value])) {
  if (value === undefined || value === null) return "–";
  if (typeof value !== "number") return value === "" ? '""' : String(value);
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15))
    return Number(value.toPrecision(digits - 1)).toExponential();
  return String(size >= 10 ** (digits - 1) ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** The fewest significant digits with which these numbers all look different, and none looks perfect. */
export function digitsFor(values) {
  const numbers = values.filter(Number.isFinite);
  const looks = (digits) => new Set(numbers.map((number) => brief(number, digits))).size;
  const flatters = (digits) =>
    numbers.some((number) => [1, 100].some((top) => number < top && brief(number, digits) === `${top}`));
  const [most, tolerated] = [looks(MAX_DIGITS), flatters(MAX_DIGITS)];
  let digits = USUAL_DIGITS;
  while (digits < MAX_DIGITS && (looks(digits) < most || (flatters(digits) && !tolerated))) digits++;
  return digits;
}

export const whole = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function sizeText(bytes) {
  if (typeof bytes !== "number") return brief(bytes);
  const power = Math.min(SIZE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${brief(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

export function durationText(seconds) {
  if (typeof seconds !== "number" || seconds < 60) return `${brief(seconds, 3)} s`;
  const [all, minutes] = [Math.round(seconds), Math.round(seconds / 60)];
  if (all < 3600) return `${Math.floor(all / 60)} min ${all % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Keeps both ends, since paths and names tend to differ at their ends. */
export function clipped(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  const start = Math.floor(length / 2);
  return `${letters.slice(0, start).join("")}…${letters.slice(start + 1 - length).join("")}`;
}

export const baseName = (path) => path.split(/[/\\]/).findLast(Boolean) ?? path;

const collator = new Intl.Collator("en", { numeric: true });

/** Numbers by size, then texts with run_2 before run_10. */
export function compare(a, b) {
  if (isNumeric(a) !== isNumeric(b)) return isNumeric(a) ? -1 : 1;
  return numberOf(a) - numberOf(b) || collator.compare(exact(a), exact(b));
}

/** NaN and unknown have no place in an order, so they come last in both directions. */
export function sortedBy(items, valueAt, rising) {
  const isOrdered = ([, value]) => value !== undefined && !(isNumeric(value) && Number.isNaN(Number(value)));
  const pairs = items.map((item) => [item, valueAt(item)]);
  const ordered = pairs.filter(isOrdered).sort((a, b) => (rising ? 1 : -1) * compare(a[1], b[1]));
  return [...ordered, ...pairs.filter((pair) => !isOrdered(pair))].map(([item]) => item);
}

export const median = (sorted) => sorted[(sorted.length - 1) >> 1] / 2 + sorted[sorted.length >> 1] / 2;

/** The standard deviation is a sample's, so one number has none. */
export function meanAndStd(numbers) {
  const count = numbers.length;
  if (!count) return { count };
  const mean = numbers.reduce((sum, number) => sum + number, 0) / count;
  const squares = numbers.reduce((sum, number) => sum + (number - mean) ** 2, 0);
  const isConstant = numbers.every((number) => number === numbers[0]);
  if (isConstant) return { count, mean: numbers[0], std: count > 1 ? 0 : undefined };
  return { count, mean, std: Math.sqrt(squares / (count - 1)) };
}

export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
