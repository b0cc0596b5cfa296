// Answering with any number of tags. `labels` has a 0 or a 1 for each.
import { showClasses } from "./classes.js";
import { run } from "./screen.js";

export const tags = {
  question: "Which tags does it really have?",
  hint: "Or switch tags on and off:",
  blank: () => run.classes.map(() => 0),
  describe: (labels) => run.classes.filter((_, tag) => labels[tag]).join(", ") || "no tags",
  keys: () => ({}),

  show(example, labels, changed) {
    const offered = new Set([...labels.keys()].filter((tag) => labels[tag]).concat(example.likely));
    const draw = () => showClasses([...offered], toggle, (tag) => labels[tag] === 1);
    function toggle(_, tag) {
      labels[tag] = 1 - labels[tag];
      offered.add(tag);
      draw();
      changed();
    }
    draw();
  },
};
