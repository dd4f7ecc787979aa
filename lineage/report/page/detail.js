// Everything about one run, in a panel over the page.
import { badges, MEANINGS, progress, tagMarks } from "./badges.js";
import { drawChain } from "./chain.js";
import { drawCurves } from "./curves.js";
import { cell, columns, detailsOf, nameOf, report } from "./data.js";
import { byId, fill, html, notice } from "./dom.js";
import { drawFamily } from "./family.js";
import { fieldGroups } from "./fields.js";
import { bookmark, keepTabInside } from "./focus.js";
import { drawGraph } from "./graph.js";
import { drawLayers } from "./layers.js";
import { drawPipeline } from "./pipeline.js";
import {
  attemptsTable,
  checkpointsTable,
  filesTable,
  isInScores,
  scoresTable,
  sourceFiles,
} from "./records.js";
import { drawResources, lastMemoryText } from "./resources.js";
import { state, update, watch } from "./state.js";
import { brief, counted } from "./values.js";

const PROVENANCE = ["run", "data", "code", "environment"];
const SHOWN_APART = ["failure", "note", "tags", "artifacts", "inputs", "input_paths", "input_subsets"];

export function startDetail() {
  const dialog = byId("detail");
  const close = () => update({ opened: undefined });
  let findOpener;
  byId("close").addEventListener("click", close);
  dialog.addEventListener("click", (event) => event.target === dialog && close());
  dialog.addEventListener("cancel", close);
  // A browser may close it without asking first.
  dialog.addEventListener("close", () => !dialog.open && state.opened !== undefined && close());
  keepTabInside(dialog);
  watch(["opened"], () => {
    const run = state.opened;
    if (run === undefined) {
      dialog.close();
      findOpener?.()?.focus();
      findOpener = undefined;
      return;
    }
    if (!dialog.open) {
      const opener = bookmark(
        document.activeElement === document.body ? linkTo(run) : document.activeElement,
      );
      findOpener = () => opener() ?? linkTo(run);
      dialog.showModal();
    }
    fill(byId("detail-title"), nameOf(run));
    fill(byId("detail-marks"), badges(run), tagMarks(run));
    drawRun(byId("detail-body"), run);
    byId("detail-body").scrollTop = 0;
    byId("close").focus();
  });
  watch(["width"], () => {
    if (dialog.open) drawRun(byId("detail-body"), state.opened);
    // With one run there is nothing to set side by side, so the page is that run.
    byId("only").hidden = report.count > 1;
    if (report.count === 1) drawRun(byId("only"), 0);
  });
}

/** Where the focus goes back to if the run was opened by its address or by a point in a plot. */
const linkTo = (run) => byId("table").querySelector(`[data-key="open ${run}"]`) ?? byId("theme");

function drawRun(host, run) {
  const details = detailsOf(run);
  const listed = columns.filter(
    (column) =>
      column.group !== "pipeline" &&
      !SHOWN_APART.includes(column.field) &&
      !column.repeats &&
      !isInScores(column),
  );
  const fields = (isProvenance) =>
    fieldGroups(
      listed.filter(({ group }) => PROVENANCE.includes(group) === isProvenance),
      run,
    );
  const pipeline = (root) =>
    root !== null && html("div", { class: "scroll graph", tabindex: 0 }, drawPipeline(root, details.parts));
  const [curves, resources] = [html("div", {}), html("div", {})];
  fill(
    host,
    notices(run, details),
    part("Lineage", drawGraph(run, details)),
    part("Chain", drawChain(run)),
    part("Metrics", scoresTable(run, details)),
    curves,
    resources,
    fields(false),
    part("Attempts", attemptsTable(details)),
    part("Layers", drawLayers(details)),
    part("Training pipeline", pipeline(details.pipelines[0])),
    part("Evaluation pipeline", pipeline(details.pipelines[1])),
    part("Family", drawFamily(run)),
    part("Checkpoints", checkpointsTable(details)),
    part("Inputs and outputs", filesTable(details)),
    part("Provenance", fields(true)),
    part("Source code", sourceFiles(run)),
  );
  drawCurves(curves, [{ runs: [run], colour: "var(--accent)" }]);
  drawResources(resources, [{ run, colour: "var(--accent)" }]);
}

const part = (title, content) =>
  content && html("section", { class: "part", "aria-label": title }, html("h2", {}, title), content);

function notices(run, { earlier, resources, unseen }) {
  const [status, failure, remark] = ["status", "failure", "note"].map((name) => cell(run, name));
  const steps = cell(run, "steps");
  const reached = [progress(run), steps !== undefined && `step ${brief(steps)}`].filter(Boolean).join(", ");
  const sign = ["running", "silent", "killed"].includes(status) && cell(run, "updated");
  return [
    report.warnings[run]?.map((warning) => notice("damage", "Damage", warning)),
    failure !== undefined && notice("failure", "Failure", failure),
    status !== "completed" &&
      !(status === "unknown" && run in report.warnings) &&
      failure === undefined &&
      notice(
        "ending",
        status,
        MEANINGS[status],
        reached && ` It had done ${reached}.`,
        sign && ` Last sign of life: ${sign}.`,
        (status === "killed" || status === "silent") && lastMemoryText(resources),
      ),
    unseen?.length > 0 && notice("doubt", "Its files are not all known", unseen.join("; ")),
    remark !== undefined && notice("remarked", "Note", remark),
    earlier > 0 &&
      notice("", "Folder", `It also holds ${counted(earlier, "earlier run")}: see lineage ls --earlier.`),
  ];
}
