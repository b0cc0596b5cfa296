// What this page has done, in order. Every answer, change, decision and skip goes through here, so Undo takes back the last.
import { byId } from "./elements.js";
import { showProgress } from "./screen.js";
import { ask, newKey, UNANSWERED } from "./server.js";

// An act has its saved `answers`, each with the label that it `was` before, and a way `back` to its screen.
const acts = [];
export const skipped = new Set();

// The answers are on disk once this returns. Each has a key, so a second try cannot count it twice.
async function save(answers) {
  const progress = await ask("answers", { answers }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  showProgress(progress);
}

function showLast() {
  byId("last").textContent = acts.at(-1)?.text ?? "";
  for (const button of document.querySelectorAll(".undo")) button.disabled = !acts.length;
}

export async function perform(act) {
  if (act.answers) await save(act.answers);
  if (act.skips !== undefined) skipped.add(act.skips);
  if (acts.at(-1) !== act) acts.push(act);
  showLast();
}

export async function undoLast() {
  const act = acts.at(-1);
  if (!act) return;
  act.inverses ??= (act.answers ?? []).map(({ key, row, was }) => ({ key: newKey(), row, label: was ?? UNANSWERED, replaces: [key] }));
  if (act.answers) await save(act.inverses);
  // An answer that is put back has a new key, by which any earlier act must now take it back.
  act.answers?.forEach(({ replaces }, place) => {
    for (const earlier of acts.flatMap((each) => each.answers ?? [])) if (replaces?.includes(earlier.key)) earlier.key = act.inverses[place].key;
  });
  skipped.delete(act.skips);
  await act.back();
  acts.pop();
  showLast();
}

export const canUndo = () => acts.length > 0;

export function forgetRound() {
  skipped.clear();
  acts.length = 0;
  showLast();
}
