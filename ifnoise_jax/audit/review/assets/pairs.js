// Choosing between two answers. They change sides by lot, and the given choice is not shown, since either would sway.
import { byId, element } from "./elements.js";
import { isReady } from "./inputs.js";
import { run } from "./screen.js";

const TIE = 2;
let keys = {};

export const pairs = {
  question: "Which answer is better?",
  hint: "",
  hidesLabel: true,
  describe: (label, { words }) => (label === TIE ? "a tie" : `“${words[label].slice(0, 40)}${words[label].length > 40 ? "…" : ""}”`),
  keys: () => keys,

  offer(example, answer) {
    const sides = Math.random() < 0.5 ? [0, 1] : [1, 0], labels = [...sides, TIE].slice(0, run.classes.length);
    keys = Object.fromEntries(labels.map((label, place) => [place + 1, (event) => answer(event, label)]));
    byId("example").append(element("div", { id: "sides" }, ...sides.map((side, place) =>
      element("div", {}, element("h3", {}, ["Left", "Right"][place]), element("p", { dir: "auto" }, example.words[side])))));
    byId("votes").textContent = "";
    byId("classes").replaceChildren(...labels.map((label, place) =>
      element("button", { onclick: (event) => isReady() && answer(event, label) }, element("kbd", {}, String(place + 1)), ` ${["Left", "Right", "A tie"][place]}`)));
  },
};
