// Which runs a word of the search finds.
import { columns, labelsOf, tagsOf } from "./data.js";
import { state } from "./state.js";
import { brief, exact, isNumeric, numberOf, USUAL_DIGITS } from "./values.js";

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
  let numbers = matches(ofNumbers, isSpelled(word));
  // While a number is still being typed, its start is enough.
  if (!numbers.length && NUMBER.test(word))
    numbers = matches(ofNumbers, (value) => isNumeric(value) && exact(value).startsWith(word));
  const found = [...texts, ...numbers];
  return (run) =>
    found.some(([column, hits]) => hits[column.codeAt(run)]) ||
    labelsOf(run).some((label) => label.startsWith(word)) ||
    tagsOf(run).some((tag) => tag.toLowerCase().includes(word));
}

const matches = (searched, test) =>
  searched.map((column) => [column, column.values.map(test)]).filter(([, hits]) => hits.includes(true));

/** 1e-3 finds 0.001, and a rounded number that was copied from the table finds the whole one. */
function isSpelled(word) {
  if (!NUMBER.test(word)) return (value) => Array.isArray(value) && exact(value).toLowerCase() === word;
  const digits = word.replace(/e.*|\D/g, "").replace(/^0+/, "").length + word.includes("e");
  const wanted = Number(word);
  const isNear = (number) => Math.abs(number - wanted) <= Math.abs(wanted) / 100;
  return (value) =>
    numberOf(value) === wanted ||
    (isNear(numberOf(value)) &&
      Number(brief(value, Math.min(17, Math.max(USUAL_DIGITS, digits)))) === wanted);
}
