// The panel in which an answer is given: at once, or as a draft of tags or spans that is then saved.
import { canUndo } from "./acts.js";
import { showClasses } from "./classes.js";
import { byId } from "./elements.js";
import { isReady } from "./inputs.js";
import { pairs } from "./pairs.js";
import { ratings } from "./ratings.js";
import { run } from "./screen.js";
import { CANNOT_TELL, JUNK } from "./server.js";
import { spans } from "./spans.js";
import { tags } from "./tags.js";

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const editor = () => ({ tags, spans, ratings, pairs })[run.editor];
// `versions` holds each state of the draft, with the one on screen last.
let draft, versions = [], shown;

// What the main button would answer.
export const drafted = () => draft;

export function describe(label, example) {
  if (typeof label === "string") return `${label} (a new class)`;
  const special = new Map([[CANNOT_TELL, "cannot tell"], [JUNK, "junk"], [-1, "nothing"]]);
  return special.get(label) ?? editor()?.describe(label, example) ?? run.classes[label];
}

function changed() {
  if (!isSame(versions.at(-1), draft)) versions.push([...draft]);
  byId("verb").textContent = isSame(draft, shown.given) ? "Keep" : "Save";
  byId("given").textContent = describe(draft, shown);
  byId("adopt").disabled = isSame(shown.suggested, draft);
  byId("undo").disabled = versions.length < 2 && !canUndo();
}

function replaceDraft(labels) {
  draft.splice(0, draft.length, ...labels);
  editor().draw();
  changed();
}

export function undoDraft() {
  if (versions.length < 2) return false;
  versions.pop();
  replaceDraft(versions.at(-1));
  return true;
}

function showDraft(example) {
  const { given, suggested } = example;
  byId("suggestion").textContent = suggested === null ? "" : describe(suggested, example);
  byId("adopt").hidden = !Array.isArray(suggested) || isSame(suggested, given);
  byId("adopt").onclick = () => isReady() && (replaceDraft(suggested), document.activeElement.blur());
  draft = [...(example.start ?? (given === -1 ? editor().blank(example) : given))];
  editor().show(example, draft, changed);
  changed();
}

export function showPanel(example, answer) {
  const { given, suggested } = example;
  [shown, versions] = [example, []];
  document.body.dataset.editor = run.editor;
  if (editor()) [byId("question").textContent, byId("hint").textContent] = [editor().question, editor().hint];
  if (editor()?.show) return showDraft(example);
  draft = editor()?.hidesLabel ? -1 : given;
  byId("given").textContent = describe(draft, example);
  byId("keep").hidden = draft === -1;
  const isNew = suggested !== null && suggested !== -1 && !isSame(suggested, given) && !editor()?.hidesLabel;
  if (isNew || !editor()) byId("hint").textContent = isNew ? `The model suggests ${describe(suggested, example)}. Change it to:` : "Or change it to:";
  return editor() ? editor().offer(example, answer) : showClasses(example.likely, answer);
}
