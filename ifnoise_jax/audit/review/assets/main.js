// Starts the page, and joins its views.
import { byId } from "./elements.js";
import { showGrid } from "./grid.js";
import { act, isReady, onClick } from "./inputs.js";
import "./keys.js";
import { showDisputes, showOwn } from "./lists.js";
import { refit } from "./refit.js";
import { renewHold, showNext } from "./rows.js";
import { run, showProgress } from "./screen.js";
import { ask, pageName } from "./server.js";

const views = { "to-rows": showNext, "next-round": showNext, "to-grid": showGrid, "to-list": showOwn, "to-disputes": showDisputes };
for (const [id, show] of Object.entries(views)) onClick(id, show);
for (const id of ["refit", "refit-now"]) onClick(id, refit, true);

const renew = () => isReady() && renewHold().catch(() => {});
setInterval(renew, 20_000);
addEventListener("focus", renew);
document.addEventListener("visibilitychange", () => document.hidden || renew());
addEventListener("pagehide", () => navigator.sendBeacon("hold", JSON.stringify({ page: pageName, rows: [] })));

act(null, async () => {
  showProgress(await ask("overview"));
  document.title = byId("title").textContent = `Review: ${run.title}`;
  byId("to-grid").hidden = !run.pictures || !run.has_grid;
  byId("to-new-class").hidden = !run.takes_new_classes;
  await showNext();
});
