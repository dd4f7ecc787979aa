import { badges } from "./badges.js";
import { drawCurves } from "./curves.js";
import { columnNamed, columns, nameOf, report } from "./data.js";
import { byId, fill, html } from "./dom.js";
import { drawFamily } from "./family.js";
import { fieldGroups, valueText } from "./fields.js";
import { drawPipeline } from "./pipeline.js";
import { state, watch } from "./state.js";
import { brief, counted } from "./values.js";

const PROVENANCE = ["run", "data", "code", "environment"];
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function startDetail() {
  const dialog = byId("detail");
  byId("close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("pointerdown", (event) => event.target === dialog && dialog.close());
  watch(["opened"], () => {
    if (state.opened === undefined) return;
    if (!dialog.open) dialog.showModal();
    fill(byId("detail-title"), nameOf(state.opened));
    fill(byId("detail-marks"), badges(state.opened));
    drawRun(byId("detail-body"), state.opened);
    byId("detail-body").scrollTop = 0;
    byId("close").focus();
  });
  // With one run there is nothing to set side by side, so the page is that run.
  if (report.count === 1) {
    byId("only").hidden = false;
    watch(["width"], () => drawRun(byId("only"), 0));
  }
}

function drawRun(host, run) {
  const failure = columnNamed("failure")?.at(run);
  const notice = (kind, title, text) =>
    html("div", { class: `notice ${kind}` }, html("strong", {}, title), " ", valueText(text));
  const others = columns.filter(({ name, group }) => name !== "failure" && group !== "pipeline");
  const curves = html("div", { class: "curves" });
  const earlier = report.earlier[run];
  fill(
    host,
    failure !== undefined && notice("failure", "Failure", failure),
    report.warnings[run].map((warning) => notice("damage", "Damage", warning)),
    earlier > 0 &&
      notice("", "Folder", `It also holds ${counted(earlier, "earlier training")}: see lineage show.`),
    fieldGroups(
      others.filter(({ group }) => !PROVENANCE.includes(group)),
      run,
    ),
    curves,
    part("Training pipeline", graph(report.pipelines[run][0])),
    part("Evaluation pipeline", graph(report.pipelines[run][1])),
    part("Family", drawFamily(run)),
    part("Checkpoints", checkpoints(...report.checkpoints[run])),
    part(
      "Provenance",
      fieldGroups(
        others.filter(({ group }) => PROVENANCE.includes(group)),
        run,
      ),
    ),
  );
  drawCurves(curves, [run], () => "var(--accent)");
}

const part = (title, content) =>
  content && html("section", { class: "part", "aria-label": title }, html("h2", {}, title), content);

const graph = (root) =>
  root !== null && html("div", { class: "scroll graph", tabindex: 0 }, drawPipeline(root));

function checkpoints(count, last) {
  if (!last.length) return undefined;
  const row = ([name, epoch, step, size, rotated]) =>
    html(
      "tr",
      {},
      [
        name,
        brief(epoch ?? undefined),
        brief(step ?? undefined),
        sizeText(size),
        rotated ? "deleted by the training" : "",
      ].map((text) => html("td", {}, text)),
    );
  return html(
    "div",
    { class: "scroll" },
    html(
      "table",
      { class: "checkpoints" },
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          ["file", "epoch", "step", "size", ""].map((text) => html("th", {}, text)),
        ),
      ),
      html("tbody", {}, last.map(row)),
    ),
    count > last.length && html("p", { class: "note" }, `The last ${last.length} of ${count}.`),
  );
}

function sizeText(bytes) {
  if (bytes === null) return "–";
  const power = Math.min(SIZE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${brief(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}
