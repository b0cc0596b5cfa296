// One row at a time: the round's questions, and any answer that is opened again.
import { canUndo, perform, skipped, undoLast } from "./acts.js";
import { describe, drafted, isSame, showPanel, undoDraft } from "./answering.js";
import { byId, content, counted, element, picturesLoaded } from "./elements.js";
import { act, onClick } from "./inputs.js";
import { run, showProgress, showView } from "./screen.js";
import { ask, CANNOT_TELL, JUNK, newKey, pageName } from "./server.js";

// Beside its example, `current` may hold the keys that its answer replaces or settles, and where to go after.
let current;

export async function showExample(example, place) {
  const { votes, rivals } = example, names = run.classes, shown = content(example, run.pictures, "full");
  await picturesLoaded(shown);
  current = example;
  byId("place").textContent = place;
  byId("example").replaceChildren(...shown);
  byId("votes").textContent = votes.length ? `Votes: ${votes.map(([who, label]) => `${who}: ${describe(label, example)}`).join(" · ")}` : "";
  byId("rivals").replaceChildren(...rivals.filter((rival) => rival.examples.length).map(({ label, examples }) =>
    element("div", {}, element("h3", {}, `Similar, and labelled ${names[label]}`), ...examples.flatMap((each) => content(each, run.pictures, "small")))));
  byId("undo").disabled = !canUndo();
  byId("new-class").hidden = true;
  showPanel(example, answer);
  showView("rows");
  byId("example").scrollTop = 0;
  if (byId("search").value) byId("search").focus({ preventScroll: true });
  if (scrollY || matchMedia("(max-width: 760px)").matches) byId("rows").scrollIntoView();
}

const showQuestion = (question, note = "") =>
  showExample(question, `${note}Row ${run.questions - run.waiting + skipped.size + 1} of ${run.questions}, id ${question.id}.`);

function showDone() {
  byId("done-title").textContent = run.questions ? "That is the end of this round" : "Every row has been asked";
  const left = run.waiting ? ` ${counted(run.waiting, "row is", "rows are")} skipped, or open on another page; a gap widens the interval.` : "";
  byId("done-text").textContent = `Your answers are saved. Refit to update the model and the report, and to get the next rows.${left}`;
  byId("revisit").hidden = !run.waiting;
  showView("done", "rows");
}

export async function showNext(evenIfShown = false, note = "") {
  const { progress, question } = await ask("next", { page: pageName, skipped: [...skipped], even_if_shown: evenIfShown });
  showProgress(progress);
  await (question ? showQuestion({ ...question, isShared: evenIfShown }, note) : showDone());
}

async function isTaken(example) {
  const progress = await ask("hold", { page: pageName, rows: example ? [example.row] : [] });
  showProgress(progress);
  return progress.taken && !example.isShared;
}

const moveOn = (example) => showNext(false, `Another page has taken id ${example.id}. `);
const reopen = async (example) => ((await isTaken(example)) ? moveOn(example) : showQuestion(example));

// While this page holds its row, no other page is given it. One that has slept may have lost it.
export async function renewHold() {
  const example = run.view === "rows" && !current.after ? current : undefined;
  if ((await isTaken(example)) && current === example) act(null, () => moveOn(example));
}

export function answer(event, label = drafted()) {
  if (label === -1) return;
  const example = current, { row, round, replaces, settles, after, was } = example;
  const done = {
    answers: [{ key: newKey(), row, label, round, replaces, settles, was }],
    text: `Saved id ${example.id}: ${describe(label, example)}.`,
    back: after ?? (() => reopen({ ...example, start: Array.isArray(label) ? label : undefined })),
  };
  act(event, async () => {
    if (!isSame(label, was)) await perform(done);
    await (after ?? showNext)();
  });
}

export function skip(event) {
  const example = current, done = { skips: example.row, text: `Skipped id ${example.id}.`, back: () => reopen(example) };
  act(event, async () => {
    if (!example.after) await perform(done);
    await (example.after ?? showNext)();
  });
}

export const undo = (event) => act(event, async () => (run.view === "rows" && undoDraft()) || undoLast());
export const cannotTell = (event) => answer(event, CANNOT_TELL);

byId("keep").onclick = (event) => answer(event);
byId("unsure").onclick = cannotTell;
byId("junk").onclick = (event) => answer(event, JUNK);
byId("skip").onclick = skip;
for (const button of document.querySelectorAll(".undo")) button.onclick = undo;
byId("to-new-class").onclick = () => {
  byId("new-class").hidden = false;
  byId("new-class").reset();
  byId("new-name").focus();
};
byId("new-class").onsubmit = (event) => {
  event.preventDefault();
  if (byId("new-name").value.trim()) answer(null, byId("new-name").value.trim());
};
onClick("revisit", () => (skipped.clear(), showNext(true)));
