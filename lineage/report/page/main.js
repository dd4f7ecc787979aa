import { startBrushes } from "./axis.js";
import { startComparison } from "./comparison.js";
import { everyRun } from "./data.js";
import { startDetail } from "./detail.js";
import { byId } from "./dom.js";
import { startConstants } from "./fields.js";
import { startFilter } from "./filter.js";
import { startImportance } from "./importance.js";
import { startOverview } from "./overview.js";
import { startParallel } from "./parallel.js";
import { startScatter } from "./scatter.js";
import { state, update } from "./state.js";
import { startTable } from "./table.js";

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").setAttribute("aria-pressed", dark);
  update({ dark });
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setDark(prefersDark.matches));
byId("theme").addEventListener("click", () => setDark(!state.dark));
setDark(prefersDark.matches);

document.body.classList.add("started");
update({ width: innerWidth });
addEventListener("resize", () => innerWidth !== state.width && update({ width: innerWidth }));
byId("runs").hidden = everyRun.length < 2;

startOverview();
startFilter();
startTable();
startImportance();
startScatter();
startBrushes();
startParallel();
startComparison();
startConstants();
startDetail();
