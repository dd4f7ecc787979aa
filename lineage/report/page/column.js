import { scaleOf } from "./scales.js";
import { brief, durationText, isNumeric, sizeText } from "./values.js";

const DIGEST_START = /^((?:sha256:)?[0-9a-f]{12})[0-9a-f]+$/;

/** Each distinct value once, and for each run the code of its own. Code 0 is unknown. */
export class Column {
  #scale;
  #positions;
  #usedCodes;
  #runs;

  /** Its scale is that of `runs`. */
  constructor({ values, codes, ...traits }, runs) {
    this.#runs = runs;
    Object.assign(this, traits, { codes, values: [undefined, ...values] });
    this.varies = Array.isArray(codes);
    this.isNumeric = values.filter(isNumeric).length > values.length / 2;
  }

  codeAt(run) {
    return this.varies ? this.codes[run] : this.codes;
  }

  at(run) {
    return this.values[this.codeAt(run)];
  }

  /** One of its values, short enough for a table. */
  text(value, digits) {
    if (typeof value === "number" && this.shown === "bytes") return sizeText(value);
    if (typeof value === "number" && this.shown === "duration") return durationText(value);
    return this.shown === "digest" ? brief(value).replace(DIGEST_START, "$1") : brief(value, digits);
  }

  positionAt(run) {
    return this.positions[this.codeAt(run)];
  }

  get usedCodes() {
    this.#usedCodes ??= this.varies ? [...new Set(this.#runs.map((run) => this.codes[run]))] : [this.codes];
    return this.#usedCodes;
  }

  get hasSeveralValues() {
    return this.usedCodes.filter(Boolean).length > 1;
  }

  get scale() {
    this.#scale ??= scaleOf(this.usedCodes.map((code) => this.values[code]));
    return this.#scale;
  }

  get positions() {
    this.#positions ??= this.values.map(this.scale.position);
    return this.#positions;
  }
}
