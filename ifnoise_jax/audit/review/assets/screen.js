// What all views share: the run, the header, and saving.
import { byId, counted, element, percent } from "./elements.js";

const VIEWS = ["rows", "grid", "list", "done", "refitted"];
export const run = { view: null };

export function showProgress(progress) {
  const { questions, waiting, interval, reviewed, wrong, disputed, twice, notes } = Object.assign(run, progress);
  Object.assign(byId("bar"), { max: questions || 1, value: questions - waiting });
  const measured = interval
    ? [element("b", {}, `${percent(interval[0])} to ${percent(interval[1])} of all ${run.labels} ${twice[1] ? "are wrong" : "differ from the reviewer's"}`), " (90% interval). "]
    : [`Answer the rows as they come, and ${run.compares ? "Refit then compares the models" : "the share of wrong labels appears here"}. `];
  const agreement = twice[1] ? ` Asked twice: ${twice[0]} of ${twice[1]} agree.` : "";
  byId("estimate").replaceChildren(...measured, element("span", { className: "quiet" }, `${reviewed} reviewed, ${wrong} changed.${agreement}`));
  Object.assign(byId("to-disputes"), { hidden: !disputed, textContent: counted(disputed, "disagreement") });
  byId("notes").textContent = notes.join(" ");
}

export function showView(name, tab = name) {
  run.view = name;
  for (const each of VIEWS) byId(each).hidden = each !== name;
  for (const each of document.querySelectorAll("nav button")) each.setAttribute("aria-current", each.id === `to-${tab}`);
  document.activeElement.blur();
}
