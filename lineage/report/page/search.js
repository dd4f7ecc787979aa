// Which runs a word of the search finds.
import { cell, columns, isStep, labelsOf, tagsOf } from "./data.js";
import { state } from "./state.js";
import { brief, exact, isNumeric, numberOf } from "./values.js";

const TEXTS = ["run", "failure", "note"];
const SCORES = ["metrics", "loss", "losses"];
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/;

/** Digests, paths and times hold nearly any digit, so they count only while they are in the table. */
export function mentions(word) {
  const isShown = (column) => state.columns.includes(column) || column === state.metric?.column;
  const ofTexts = columns.filter(
    (column) => isShown(column) || column.isSetting || TEXTS.includes(column.name),
  );
  const ofNumbers = columns.filter(
    (column) =>
      isShown(column) ||
      SCORES.includes(column.field) ||
      (column.isSetting && column.inOverviews && column.group !== "pipeline"),
  );
  const texts = matches(ofTexts, (value) => !isNumeric(value) && exact(value).toLowerCase().includes(word));
  const numbers = matches(ofNumbers, isSpelled(word));
  const found = [...texts, ...numbers];
  return (run) =>
    (isStep(run) && exact(cell(run, "command")).toLowerCase().includes(word)) ||
    found.some(([column, hits]) => hits[column.codeAt(run)]) ||
    labelsOf(run).some((label) => label.startsWith(word)) ||
    tagsOf(run).some((tag) => tag.toLowerCase().includes(word));
}

const matches = (searched, test) =>
  searched.map((column) => [column, column.values.map(test)]).filter(([, hits]) => hits.includes(true));

/** A fraction finds the numbers that round to it, and a whole number those that a table shows as it. */
function isSpelled(word) {
  if (!NUMBER.test(word)) return (value) => Array.isArray(value) && exact(value).toLowerCase() === word;
  const [wanted, digits] = [Number(word), word.replace(/e.*|\D/g, "").replace(/^0+/, "").length];
  if (!/[.e]/.test(word))
    return (value) =>
      numberOf(value) === wanted || (Number.isFinite(value) && Number(brief(value)) === wanted);
  // "0.00" is the start of a number that is still being typed.
  if (!digits) return (value) => numberOf(value) === 0 || (isNumeric(value) && exact(value).startsWith(word));
  return (value) => Number(numberOf(value).toPrecision(Math.min(17, digits))) === wanted;
}
