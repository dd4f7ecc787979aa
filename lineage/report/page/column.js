import { scaleOf } from "./scales.js";
import { compare, isNumeric, isOrdered } from "./values.js";

/** Each distinct value once, and for each run the code of its own. Code 0 is unknown. */
export class Column {
  #scale;
  #positions;
  #usedCodes;

  constructor({ values, codes, ...traits }) {
    Object.assign(this, traits, { codes, values: [undefined, ...values] });
    this.varies = Array.isArray(codes);
    this.hasSeveralValues = values.length > 1;
    this.isNumeric = values.filter(isNumeric).length > values.length / 2;
  }

  codeAt(run) {
    return this.varies ? this.codes[run] : this.codes;
  }

  at(run) {
    return this.values[this.codeAt(run)];
  }

  positionAt(run) {
    return this.positions[this.codeAt(run)];
  }

  get usedCodes() {
    this.#usedCodes ??= this.varies ? [...new Set(this.codes)] : [this.codes];
    return this.#usedCodes;
  }

  get scale() {
    this.#scale ??= scaleOf(this.usedCodes.map((code) => this.values[code]));
    return this.#scale;
  }

  get positions() {
    this.#positions ??= this.values.map(this.scale.position);
    return this.#positions;
  }

  sorted(runs, rising) {
    const ordered = runs.filter((run) => isOrdered(this.at(run)));
    ordered.sort((a, b) => (rising ? 1 : -1) * compare(this.at(a), this.at(b)));
    return [...ordered, ...runs.filter((run) => !isOrdered(this.at(run)))];
  }
}
