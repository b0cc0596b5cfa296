// Answering with a number. A label is that number, in a list.
import { byId, element } from "./elements.js";
import { isReady } from "./inputs.js";
import { run } from "./screen.js";

let give;
const points = () => run.classes.map(Number);

export const ratings = {
  question: "What is its true rating?",
  hint: "Or change it to:",
  describe: ([value]) => String(value),
  keys: () => Object.fromEntries(points().filter((point) => /^\d$/.test(point)).map((point) => [point, (event) => give(event, [point])])),

  offer(example, answer) {
    give = answer;
    byId("classes").replaceChildren(...points().map((point) =>
      element("button", { onclick: (event) => isReady() && answer(event, [point]) }, String(point))));
    byId("number").reset();
    if (!points().length) requestAnimationFrame(() => byId("value").focus({ preventScroll: true }));
  },
};

byId("number").onsubmit = (event) => {
  event.preventDefault();
  give(null, byId("value").value === "" ? undefined : [byId("value").valueAsNumber]);
};
