// Answering with any number of tags. `labels` has a 0 or a 1 for each.
import { offerToo, redrawClasses, showClasses } from "./classes.js";
import { run } from "./screen.js";

export const tags = {
  question: "Which tags does it really have?",
  hint: "Or switch tags on and off:",
  blank: () => run.classes.map(() => 0),
  describe: (labels) => run.classes.filter((_, tag) => labels[tag]).join(", ") || "no tags",
  keys: () => ({}),
  draw: redrawClasses,

  show(example, labels, changed) {
    const offered = [...labels.keys()].filter((tag) => labels[tag] || example.suggested?.[tag]).concat(example.likely);
    function toggle(_, tag) {
      labels[tag] = 1 - labels[tag];
      offerToo(tag);
      redrawClasses();
      changed();
    }
    showClasses(offered, toggle, (tag) => labels[tag] === 1);
  },
};
