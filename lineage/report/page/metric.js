import { numberOf } from "./values.js";

/** A column that ranks the runs. Only the first few metrics come with a `verdict` and `effects`. */
export class Metric {
  #runs;
  #ranking;

  constructor({ lowerIsBetter, verdict, effects = [] }, column, runs) {
    Object.assign(this, { column, lowerIsBetter, verdict, effects });
    this.#runs = runs;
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
    const numbers = this.#runs.map((run) => numberOf(this.column.at(run)));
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
