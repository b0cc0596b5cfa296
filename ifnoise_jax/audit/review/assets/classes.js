// The buttons for the classes, and the search among many.
import { byId, element } from "./elements.js";
import { isReady } from "./inputs.js";
import { run } from "./screen.js";

const DIGITS = "1234567890";
const search = byId("search");
let likely = [], listed = [], chosen = 0, showsAll = false, typedAhead = "", pick, isOn;

export const isSearchable = () => run.classes.length > DIGITS.length && getComputedStyle(byId("finding")).display !== "none";
export const isSearching = () => search.value.trim() !== "";
export const pickClass = (event, label) => pick(event, label);
export const byDigit = (key) => (isSearchable() ? undefined : listed[DIGITS.indexOf(key)]);
export const bySearch = () => listed[chosen];

// Letters typed while an answer is saved wait for the next row. The rest of the word alone could name another class.
export const typeAhead = (key) => (typedAhead = key === "Backspace" ? typedAhead.slice(0, -1) : typedAhead + key);
export const offerToo = (label) => showsAll || likely.push(label);

const plain = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toLowerCase();

function matching() {
  const typed = plain(search.value.trim()), names = run.classes.map(plain);
  if (!isSearchable()) return [...names.keys()];
  if (!typed) return [...new Set([...likely, ...(showsAll ? names.keys() : [])])];
  const rank = (label) => (names[label] === typed ? 0 : names[label].startsWith(typed) ? 1 : 2);
  return [...names.keys()].filter((label) => typed.split(/\s+/).every((word) => names[label].includes(word)))
    .sort((one, other) => rank(one) - rank(other));
}

function draw() {
  listed = matching();
  const top = byId("classes").scrollTop;
  const isChosen = (place) => isSearching() && place === chosen;
  byId("classes").replaceChildren(...listed.map((label, place) => {
    const key = isSearchable() ? isChosen(place) && "Enter" : DIGITS[place];
    const properties = { className: isChosen(place) ? "chosen" : "", ariaPressed: isOn?.(label), onclick: (event) => isReady() && pick(event, label) };
    return element("button", properties, key ? element("kbd", {}, key) : "", ` ${run.classes[label]}`);
  }));
  byId("classes").scrollTop = top;
  byId("classes").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  byId("no-match").hidden = listed.length > 0 || !isSearching();
  byId("keep-key").hidden = isSearching();
  Object.assign(byId("all-classes"), { hidden: listed.length === run.classes.length || isSearching(), textContent: `Show all ${run.classes.length}` });
}

// With `isPicked` they are switches.
export function showClasses(likelyOnes, onPick, isPicked) {
  [likely, chosen, isOn, showsAll, pick] = [[...likelyOnes], 0, isPicked, false, onPick];
  Object.assign(search, { value: isSearchable() ? typedAhead : "", hidden: !isSearchable() });
  typedAhead = "";
  byId("classes").scrollTop = 0;
  draw();
}

export function redrawClasses() {
  [search.value, chosen] = ["", 0];
  draw();
}

export function move(steps) {
  chosen = Math.max(0, Math.min(listed.length - 1, chosen + steps));
  draw();
}

search.oninput = () => move(-Infinity);
byId("all-classes").onclick = () => ((showsAll = true), draw());
