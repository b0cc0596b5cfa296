// Marking spans in a sentence. A word's label is 0 outside a span; 1 + 2 t begins one of type t, and 2 + 2 t goes on.
import { showClasses } from "./classes.js";
import { byId, element } from "./elements.js";
import { isReady } from "./inputs.js";
import { run } from "./screen.js";

const COLOURS = 8;
// The selection runs from `anchor` to `cursor`. One tap selects a word or its span, and a second all from the word `tapped`.
let words, labels, changed, anchor, cursor, tapped;

function spansOf(labels) {
  const spans = [];
  labels.forEach((label, word) => {
    if (label % 2) spans.push({ first: word, last: word, type: (label - 1) / 2 });
    else if (label) spans.at(-1).last = word;
  });
  return spans;
}

const spanAt = (word) => spansOf(labels).find(({ first, last }) => first <= word && word <= last);
const selection = () => (cursor === null ? [0, -1] : [Math.min(anchor, cursor), Math.max(anchor, cursor)]);

function draw() {
  const [first, last] = selection(), pieces = [];
  const word = (place) => element("button", {
    className: "word", tabIndex: -1, ariaPressed: first <= place && place <= last, onclick: () => isReady() && tap(place),
  }, words[place]);
  const spans = new Map(spansOf(labels).map((span) => [span.first, span]));
  for (let place = 0; place < words.length; place++) {
    const span = spans.get(place);
    if (!span) pieces.push(word(place), " ");
    else {
      const inside = words.slice(span.first, span.last + 1).flatMap((_, step) => [word(place + step), " "]);
      pieces.push(element("mark", { className: `type${span.type % COLOURS}` }, ...inside, element("small", {}, run.classes[span.type])), " ");
      place = span.last;
    }
  }
  const top = byId("example").scrollTop;
  byId("example").replaceChildren(element("p", { id: "sentence", dir: "auto" }, ...pieces));
  byId("example").scrollTop = top;
  byId("unmark").disabled = !labels.slice(first, last + 1).some(Boolean);
  byId("choices").classList.toggle("idle", cursor === null);
}

function select(from, to) {
  [anchor, cursor, tapped] = [from, to, null];
  draw();
  byId("example").querySelectorAll(".word")[cursor]?.scrollIntoView({ block: "nearest" });
}

function tap(word) {
  if (tapped !== null) return select(tapped, word);
  const span = spanAt(word);
  select(span?.first ?? word, span?.last ?? word);
  tapped = word;
}

function step(steps, extend) {
  const to = cursor === null ? (steps > 0 ? 0 : words.length - 1) : Math.max(0, Math.min(words.length - 1, cursor + steps));
  select(extend && cursor !== null ? anchor : to, to);
}

function jump(steps) {
  const [first, last] = selection(), spans = spansOf(labels);
  const span = steps > 0 ? spans.find((each) => each.first > last) : spans.findLast((each) => cursor === null || each.last < first);
  if (span) select(span.first, span.last);
}

// A new span takes the place of every one that it touches.
function mark(type) {
  if (cursor === null) return;
  const [first, last] = selection();
  for (const span of spansOf(labels)) if (span.first <= last && span.last >= first) labels.fill(0, span.first, span.last + 1);
  if (type !== null) labels.fill(2 + 2 * type, first, last + 1)[first] -= 1;
  select(anchor, cursor);
  offerTypes();
  changed();
}

const offerTypes = () => showClasses([...run.classes.keys()], (_, type) => mark(type));
byId("unmark").onclick = () => isReady() && mark(null);

export const spans = {
  question: "Are the right words marked?",
  hint: matchMedia("(hover: none)").matches
    ? "Or tap a span's first word, its last word, and its type:"
    : "Or click a span's first and last word, then its type. Arrows move, and Shift extends.",
  blank: (example) => example.words.map(() => 0),
  describe: (labels, { words }) =>
    spansOf(labels).map(({ first, last, type }) => `${words.slice(first, last + 1).join(" ")} (${run.classes[type]})`).join(", ") || "no spans",
  keys: ({ shiftKey }) => ({
    arrowright: () => step(1, shiftKey), arrowleft: () => step(-1, shiftKey), arrowdown: () => jump(1), arrowup: () => jump(-1),
    backspace: () => mark(null), delete: () => mark(null), escape: () => select(null, null),
  }),

  draw: () => select(null, null),

  show(example, own, onChange) {
    [words, labels, changed] = [example.words, own, onChange];
    select(null, null);
    offerTypes();
  },
};
