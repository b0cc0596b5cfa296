// Refitting, and what it changed.
import { forgetRound } from "./acts.js";
import { byId, element, percent } from "./elements.js";
import { forgetEdits } from "./grid.js";
import { showProgress, showView } from "./screen.js";
import { ask } from "./server.js";

const NAMES = { reviewed: "Reviewed rows in the model", flagged_unreviewed: "Unreviewed rows that look wrong", test_accuracy: "Test accuracy", test_f1: "Test F1", test_error: "Test error" };

function change([name, figures]) {
  const shown = figures.filter((each) => each !== null).map((each) => (/accuracy|f1/.test(name) ? percent(each) : Number(each.toPrecision(6))));
  return shown.length ? [`${NAMES[name]}: ${shown.join(" before, ")} now.`] : [];
}

export async function refit() {
  const began = Date.now(), tick = () =>
    (byId("refit-title").textContent = `Learning from your answers: ${Math.round((Date.now() - began) / 1000)} s`);
  const clock = setInterval(tick, 1000);
  tick();
  byId("refit-changes").replaceChildren();
  [byId("refit-bar").hidden, byId("after-refit").hidden] = [false, true];
  showView("refitted");
  const { changes, findings } = await ask("refit", {}).finally(() => (clearInterval(clock), (byId("refit-bar").hidden = true)));
  forgetRound();
  forgetEdits();
  showProgress(await ask("overview"));
  const lines = [...Object.entries(changes).flatMap(change), ...findings.map((each) => each.replace(/ Run `.*/, ""))];
  byId("refit-title").textContent = "The model and the report are up to date";
  byId("refit-changes").replaceChildren(...lines.map((line) => element("li", {}, line)));
  byId("after-refit").hidden = false;
}
