// A filter on one column. It holds values and not places on an axis, so it means the same in any report.
import { brief, digitsFor, numberOf } from "./values.js";

const MAX_NAMED = 3;
const ROUNDING = 1e-9;
const keyOf = (value) => JSON.stringify(value ?? null);

export class Brush {
  #keys;

  /** `range` has the lowest and the highest number, or is empty. `others` pass too, and null is unknown. */
  constructor(range, others) {
    Object.assign(this, { range, others });
    this.#keys = new Set(others.map(keyOf));
  }

  /** Of the values between two positions on the column's axis. */
  static between(column, [low, high]) {
    const { values, positions, usedCodes } = column;
    const isInside = (code) => positions[code] >= low - ROUNDING && positions[code] <= high + ROUNDING;
    const inside = usedCodes
      .filter(isInside)
      .sort((a, b) => positions[a] - positions[b])
      .map((code) => values[code] ?? null);
    const numbers = inside.filter(Number.isFinite);
    const brush = new Brush(
      numbers.length ? [numbers[0], numbers.at(-1)] : [],
      inside.filter((value) => !Number.isFinite(value)),
    );
    // Among categories, numbers need not stand in their order.
    const isFaithful = usedCodes.every((code) => brush.has(values[code]) === isInside(code));
    return isFaithful ? brush : new Brush([], inside);
  }

  has(value) {
    const number = numberOf(value);
    return (number >= this.range[0] && number <= this.range[1]) || this.#keys.has(keyOf(value));
  }

  /** The codes of the column's values that pass, from the bottom of its axis up. */
  codesIn({ values, positions, usedCodes }) {
    return usedCodes.filter((code) => this.has(values[code])).sort((a, b) => positions[a] - positions[b]);
  }

  get text() {
    const range = [...new Set(this.range)].map((number) => brief(number, digitsFor(this.range))).join(" to ");
    const others = this.others.map((value) => (value === null ? "unknown" : brief(value)));
    const rest = others.length > MAX_NAMED ? ` and ${others.length - MAX_NAMED} more` : "";
    return [...others.slice(0, MAX_NAMED), range].filter(Boolean).join(", ") + rest || "nothing";
  }
}
