import { numberOf } from "./values.js";

/** A column that ranks the runs, in one direction. Only some come with a `verdict` and `effects`. */
export class Metric {
  #runs;
  #packed;
  #ranking;

  /** `better` is "lower", "higher", or null where neither the name nor the writer says which. */
  constructor(packed, column, runs, better = packed.better) {
    const { curve, epochColumn, data } = packed;
    const { verdict, effects = [], tooClose } = packed[better ?? "higher"];
    Object.assign(this, { column, better, curve, epochColumn, data, verdict, effects, tooClose });
    this.lowerIsBetter = better === "lower";
    this.isTurned = better !== packed.better;
    this.#runs = runs;
    this.#packed = packed;
  }

  /** The same metric, in the direction that the reader chose. */
  turned(better) {
    return new Metric(this.#packed, this.column, this.#runs, better);
  }

  /** What to call the first run, and the last. */
  get ends() {
    return this.better ? ["best", "worst"] : ["highest", "lowest"];
  }

  /** For each run with a finite value, from 0 for the worst to 1 for the best. */
  get standings() {
    return this.#ranked().standings;
  }

  get bestFirst() {
    return this.#ranked().bestFirst;
  }

  /** All runs, beginning with those that have no finite value. */
  get worstFirst() {
    return this.#ranked().worstFirst;
  }

  #ranked() {
    if (this.#ranking) return this.#ranking;
    const numbers = [];
    for (const run of this.#runs) numbers[run] = numberOf(this.column.at(run));
    const bestFirst = this.#runs.filter((run) => Number.isFinite(numbers[run]));
    bestFirst.sort((a, b) => (numbers[a] - numbers[b]) * (this.lowerIsBetter ? 1 : -1));
    const standings = Array(numbers.length);
    bestFirst.forEach((run, place) => {
      const better = bestFirst[place - 1];
      standings[run] =
        numbers[better] === numbers[run] ? standings[better] : 1 - place / Math.max(1, bestFirst.length - 1);
    });
    const worstFirst = [...bestFirst, ...this.#runs.filter((run) => standings[run] === undefined)].reverse();
    this.#ranking = { standings, bestFirst, worstFirst };
    return this.#ranking;
  }
}
