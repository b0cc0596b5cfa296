// Choosing between two answers. They change sides by lot, and the given choice is not shown, since either would sway.
import { byId, content, element } from "./elements.js";
import { isReady } from "./inputs.js";
import { run } from "./screen.js";

const TIE = 2;
let keys = {};
// An example's `words` name the columns of its two answers.
const text = ({ cells, words }, side) => Object.fromEntries(cells)[words[side]] ?? "";

export const pairs = {
  question: "Which answer is better?",
  hint: "",
  hidesLabel: true,
  describe: (label, example) => (label === TIE ? "a tie" : `“${text(example, label).slice(0, 40)}${text(example, label).length > 40 ? "…" : ""}”`),
  keys: () => keys,

  offer(example, answer) {
    const sides = Math.random() < 0.5 ? [0, 1] : [1, 0], labels = [...sides, TIE].slice(0, run.classes.length);
    keys = Object.fromEntries(labels.map((label, place) => [place + 1, (event) => answer(event, label)]));
    const prompt = content({ ...example, cells: example.cells.filter(([name]) => !example.words.includes(name)) }, 0);
    byId("example").replaceChildren(...prompt, element("div", { id: "sides" }, ...sides.map((side, place) =>
      element("div", {}, element("h3", {}, ["Left", "Right"][place]), element("p", { dir: "auto" }, text(example, side))))));
    byId("votes").textContent = "";
    byId("classes").replaceChildren(...labels.map((label, place) =>
      element("button", { onclick: (event) => isReady() && answer(event, label) }, element("kbd", {}, String(place + 1)), ` ${["Left", "Right", "A tie"][place]}`)));
  },
};
