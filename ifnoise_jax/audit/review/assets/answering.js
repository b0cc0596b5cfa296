// The panel in which an answer is given: one class, or a draft of tags or spans that is then saved.
import { showClasses } from "./classes.js";
import { byId } from "./elements.js";
import { isReady } from "./inputs.js";
import { run } from "./screen.js";
import { CANNOT_TELL } from "./server.js";
import { spans } from "./spans.js";
import { tags } from "./tags.js";

const isSame = (one, other) => String(one) === String(other);
export const editor = () => ({ tags, spans })[run.editor];
let draft;

// What the main button would answer.
export const drafted = () => draft;

export function describe(label, example) {
  if (label === CANNOT_TELL) return "cannot tell";
  return label === -1 ? "nothing" : editor()?.describe(label, example) ?? run.classes[label];
}

function edit(example, labels) {
  const changed = () => {
    byId("verb").textContent = isSame(draft, example.given) ? "Keep" : "Save";
    byId("given").textContent = describe(draft, example);
    byId("adopt").hidden = example.suggested === null || isSame(example.suggested, draft) || isSame(example.suggested, example.given);
  };
  editor().show(example, (draft = [...labels]), changed);
  changed();
}

export function showPanel(example, answer) {
  const { given, suggested } = example;
  document.body.dataset.editor = run.editor;
  if (!editor()) {
    draft = given;
    byId("given").textContent = describe(given);
    byId("keep").hidden = given < 0;
    byId("hint").textContent = suggested === null || suggested === given ? "Or change it to:" : `The model suggests ${describe(suggested)}. Change it to:`;
    return showClasses(example.likely, answer);
  }
  [byId("question").textContent, byId("hint").textContent] = [editor().question, editor().hint];
  byId("suggestion").textContent = suggested === null ? "" : describe(suggested, example);
  byId("adopt").onclick = () => isReady() && (edit(example, suggested), document.activeElement.blur());
  edit(example, example.start ?? (given === -1 ? editor().blank(example) : given));
}
