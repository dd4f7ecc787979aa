// The tables in a run's panel: scores, attempts, checkpoints, other files, and its source code.
import { badge } from "./badges.js";
import { linesOf } from "./code-differences.js";
import { cell, columns, metricOf, report } from "./data.js";
import { fill, grid, html, note, notice } from "./dom.js";
import { valueText } from "./fields.js";
import { brief, counted, exact, isNumeric, sizeText } from "./values.js";

const SCORE_FIELDS = ["metrics", "loss", "losses", "min", "max", "min_epoch", "max_epoch", "evaluations"];
const SCORE_DIGITS = 6;

export const isInScores = ({ field }) => SCORE_FIELDS.includes(field);

const scoreText = (value) => (isNumeric(value) ? brief(value, SCORE_DIGITS) : valueText(value));

/** The columns that hold an evaluation's scores. Those of a named one stand under its name. */
export function scoreColumns(run, { name }, { evaluations }) {
  const isUnder = (column, each) => each && column.name.startsWith(`metrics.${each}.`);
  const isOwn = (column) =>
    name ? isUnder(column, name) : !evaluations.some((each) => isUnder(column, each.name));
  return columns.filter((column) => column.field === "metrics" && column.codeAt(run) && isOwn(column));
}

export function scoresTable(run, details) {
  const row = (column, { epoch, data, rows, checkpoint }) => {
    const extreme = (side) => {
      const [value, when] = [side, `${side}_epoch`].map((field) =>
        cell(run, `${field}.${metricOf(column)?.curve}`),
      );
      return value !== undefined && [scoreText(value), when !== undefined && note(` at epoch ${when}`)];
    };
    const [low, high] = [extreme("min"), extreme("max")];
    const value = html("b", { title: exact(column.at(run)) }, scoreText(column.at(run)));
    const moved = exact(low[0]) !== exact(high[0]) || exact(low[0]) !== value.textContent;
    return [column.label, value, epoch, moved && low, moved && high, data, rows, checkpoint];
  };
  const losses = columns.filter((column) => ["loss", "losses"].includes(column.field) && column.codeAt(run));
  const rows = [
    ...details.evaluations.flatMap((each) =>
      scoreColumns(run, each, details).map((column) => row(column, each)),
    ),
    ...losses.map((column) => row(column, { epoch: cell(run, "epoch") })),
  ];
  return (
    rows.length > 0 &&
    grid("scored", ["", "value", "epoch", "lowest", "highest", "data", "rows", "checkpoint"], rows)
  );
}

export function attemptsTable({ attempts }) {
  const row = (each, index) => [
    index + 1,
    badge(each.status),
    each.started,
    each.updated,
    each.host,
    each.job,
    each.resumedFrom,
    each.epoch,
    each.steps,
    each.code,
  ];
  const headers = [
    "",
    "ending",
    "began",
    "ended",
    "host",
    "job",
    "resumed from",
    "up to epoch",
    "step",
    "code",
  ];
  const reasons = attempts.map(
    ({ failure }, index) => failure && notice("failure", `Attempt ${index + 1}`, failure),
  );
  return attempts.length > 0 && [grid("attempts", headers, attempts.map(row)), reasons];
}

export const scoresText = (scores) => scores.map(([name, value]) => `${name} ${brief(value)}`).join(", ");

export function checkpointsTable({ checkpoints, checkpointCount }) {
  const row = ([, name, epoch, step, size, fate, scores]) => [
    name,
    epoch,
    step,
    size !== null && sizeText(size),
    scoresText(scores),
    fate === "deleted" ? "deleted by the training" : fate,
  ];
  return (
    checkpoints.length > 0 && [
      grid("checkpoints", ["file", "epoch", "step", "size", "scores", ""], checkpoints.map(row)),
      checkpointCount > checkpoints.length &&
        html(
          "p",
          { class: "note" },
          `${checkpoints.length} of ${checkpointCount}: the last ones, and those behind its scores.`,
        ),
    ]
  );
}

export function filesTable({ inputs, artifacts }) {
  const row =
    (kind) =>
    ({ role, path, size, digest, note: why }) => [
      role ?? kind,
      valueText(path),
      size !== undefined && sizeText(size),
      digest ? valueText(digest) : why,
    ];
  const rows = [...inputs.map(row("input")), ...artifacts.map(row("output"))];
  return rows.length > 0 && grid("files", ["", "path", "size", "digest"], rows);
}

/** Only a report that was asked for the code has any. A file is laid out when it is first unfolded. */
export function sourceFiles(run) {
  if (!report.code) return undefined;
  const files = report.code.runs[run];
  if (!files) return html("p", { class: "note" }, "This run has no snapshot of its code.");
  return files.map(([name, text, remark]) => {
    if (text === null) return html("p", { class: "left-out" }, name, note(` ${remark}`));
    const lines = linesOf(text);
    const listing = html("pre", { class: "scroll", tabindex: 0 });
    const ontoggle = () =>
      fill(
        listing,
        lines.map((line) => html("code", {}, `${line}\n`)),
      );
    const summary = html(
      "summary",
      {},
      name,
      note(` ${counted(lines.length, "line")}`, remark && `, ${remark}`),
    );
    return html("details", { class: "listing", ontoggle }, summary, listing);
  });
}
