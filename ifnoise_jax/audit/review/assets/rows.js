// One row at a time: the round's questions, and any answer that is opened again.
import { describe, drafted, showPanel } from "./answering.js";
import { byId, content, counted, element, picturesLoaded } from "./elements.js";
import { act, onClick } from "./inputs.js";
import { run, save, showProgress, showView } from "./screen.js";
import { ask, CANNOT_TELL, newKey, pageName, UNANSWERED } from "./server.js";

const skipped = new Set(), history = [];
// Beside its example, `current` may hold the keys that its answer replaces or settles, and where to go after.
let current;

export async function showExample(example, place) {
  const { votes, rivals } = example, names = run.classes, shown = content(example, run.pictures, "full");
  await picturesLoaded(shown);
  current = example;
  byId("place").textContent = place;
  byId("example").replaceChildren(...shown);
  byId("example").scrollTop = 0;
  byId("votes").textContent = votes.length ? `Votes: ${votes.map(([who, label]) => `${who}: ${describe(label, example)}`).join(" · ")}` : "";
  byId("rivals").replaceChildren(...rivals.filter((rival) => rival.examples.length).map(({ label, examples }) =>
    element("div", {}, element("h3", {}, `Similar, and labelled ${names[label]}`), ...examples.flatMap((each) => content(each, run.pictures, "small")))));
  byId("undo").disabled = !history.length || Boolean(example.after);
  showPanel(example, answer);
  showView("rows");
}

const showQuestion = (question) =>
  showExample(question, `Row ${run.questions - run.waiting + skipped.size + 1} of ${run.questions}, id ${question.id}.`);

function showDone() {
  byId("done-title").textContent = run.questions ? "That is the end of this round" : "Every row has been asked";
  const left = run.waiting ? ` ${counted(run.waiting, "row is", "rows are")} skipped, or open on another page; a gap widens the interval.` : "";
  byId("done-text").textContent = `Your answers are saved. Refit to update the model and the report, and to get the next rows.${left}`;
  byId("revisit").hidden = !run.waiting;
  byId("undo-last").disabled = !history.length;
  showView("done", "rows");
}

export async function showNext(evenIfShown = false) {
  const { progress, question } = await ask("next", { page: pageName, skipped: [...skipped], even_if_shown: evenIfShown });
  showProgress(progress);
  await (question ? showQuestion(question) : showDone());
}

export function answer(event, label = drafted()) {
  if (label === -1) return;
  const example = current, { row, round, replaces, settles, after } = example, key = newKey();
  act(event, async () => {
    await save([{ key, row, label, round, replaces, settles }]);
    if (!after && history.at(-1)?.key !== key) history.push({ example: { ...example, start: Array.isArray(label) ? label : undefined }, key });
    await (after ?? showNext)();
  });
}

export function skip(event) {
  const example = current;
  act(event, async () => {
    if (!example.after && !skipped.has(example.row)) history.push({ example }), skipped.add(example.row);
    await (example.after ?? showNext)();
  });
}

export function undo(event) {
  const last = history.at(-1), key = newKey();
  if (!last || (run.view === "rows" && current.after)) return;
  act(event, async () => {
    if (last.key) await save([{ key, row: last.example.row, label: UNANSWERED, replaces: [last.key] }]);
    if (history.at(-1) === last) history.pop();
    skipped.delete(last.example.row);
    await ask("hold", { page: pageName, rows: [last.example.row] });
    await showQuestion(last.example);
  });
}

export const cannotTell = (event) => answer(event, CANNOT_TELL);
export const heldRows = () => (run.view === "rows" && !current.after ? [current.row] : []);

export function forgetRound() {
  skipped.clear();
  history.length = 0;
}

byId("keep").onclick = (event) => answer(event);
byId("unsure").onclick = cannotTell;
byId("skip").onclick = skip;
byId("undo").onclick = byId("undo-last").onclick = undo;
onClick("revisit", () => (skipped.clear(), showNext(true)));
