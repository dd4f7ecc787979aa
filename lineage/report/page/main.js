import { startAddress } from "./address.js";
import { startComparison } from "./comparison.js";
import { startCurves } from "./curves.js";
import { everyRun } from "./data.js";
import { startDetail } from "./detail.js";
import { byId } from "./dom.js";
import { startConstants } from "./fields.js";
import { startFilter } from "./filter.js";
import { startImportance } from "./importance.js";
import { startOverview } from "./overview.js";
import { startParallel } from "./parallel.js";
import { startScatter } from "./scatter.js";
import { state, update, watch } from "./state.js";
import { startTable } from "./table.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function showTheme() {
  const dark = state.theme ? state.theme === "dark" : prefersDark.matches;
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").setAttribute("aria-pressed", dark);
  update({ dark });
}

// First, so that the page is drawn only once, and as the address says.
startAddress();

watch(["theme"], showTheme);
prefersDark.addEventListener("change", showTheme);
byId("theme").addEventListener("click", () => update({ theme: state.dark ? "light" : "dark" }));
byId("skip").addEventListener("click", () => byId("search").focus());

document.body.classList.add("started");
update({ width: innerWidth });
addEventListener("resize", () => innerWidth !== state.width && update({ width: innerWidth }));
byId("runs").hidden = everyRun.length < 2;

startFilter();
startOverview();
startTable();
startImportance();
startScatter();
startParallel();
startCurves();
startComparison();
startConstants();
startDetail();
