// The keyboard. With many classes every letter searches, so none is a command.
import { editor } from "./answering.js";
import { byDigit, bySearch, isSearchable, isSearching, move, pickClass, typeAhead } from "./classes.js";
import { byId } from "./elements.js";
import { saveGrid } from "./grid.js";
import { isReady } from "./inputs.js";
import { answer, cannotTell, skip, undo } from "./rows.js";
import { run } from "./screen.js";

const keep = (event) => answer(event);
const pick = (label) => label !== undefined && ((event) => pickClass(event, label));

function inRows(key, event) {
  if (isSearching()) return { enter: pick(bySearch()), arrowdown: () => move(1), arrowup: () => move(-1) }[key];
  const always = { enter: keep, "?": cannotTell, arrowright: skip, arrowleft: undo, pagedown: skip, pageup: undo, ...editor()?.keys(event) };
  if (key === "backspace" && event.target === byId("search")) return undefined;
  if (isSearchable()) return { ...always, "/": () => byId("search").focus() }[key];
  return { ...always, k: keep, s: skip, u: undo, g: run.pictures && !editor() && (() => byId("to-grid").click()) }[key] ?? (!editor()?.offer && pick(byDigit(key)));
}

document.onkeydown = (event) => {
  const key = event.key.toLowerCase(), { target } = event;
  const isOwn = target.matches("select") || (target.matches("form input") && !["?", "pageup", "pagedown"].includes(key)) || (["enter", " "].includes(key) && target.matches("button, a"));
  if (event.ctrlKey || event.metaKey || event.altKey || isOwn) return;
  if (!isReady()) {
    if (key.length > 1 && key !== "backspace") return;
    if (run.view === "rows" && isSearchable()) typeAhead(event.key);
    return event.preventDefault();
  }
  const action = {
    rows: () => inRows(key, event),
    grid: () => !target.closest("#tiles") && { enter: saveGrid, u: undo }[key],
    list: () => ({ u: undo, arrowleft: undo, pageup: undo })[key],
    done: () => ({ u: undo, arrowleft: undo, pageup: undo })[key],
  }[run.view]?.();
  if (action) {
    event.preventDefault();
    action(event);
  } else if (run.view === "rows" && isSearchable() && key.length === 1) {
    byId("search").focus();
  }
};
