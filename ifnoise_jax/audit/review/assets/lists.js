// One's own answers, each open to change, and the rows on which answers disagree.
import { describe } from "./answering.js";
import { byId, content, counted, element } from "./elements.js";
import { act } from "./inputs.js";
import { showExample } from "./rows.js";
import { run, showView } from "./screen.js";
import { ask } from "./server.js";

const PAGE = 100;
const said = (answer) => describe(answer.label, answer);
const signed = (each) => `${said(each)} (${[each.reviewer, each.time && new Date(each.time).toLocaleString()].filter(Boolean).join(", ") || "earlier"})`;

const standing = ({ counts, instead }) =>
  !instead.length ? "" : counts ? `; in dispute with ${instead.map(signed).join(", ")}` : `; what counts is ${instead.map(signed).join(", ")}`;

function entry(first, text, verb, purpose) {
  const open = async () => showExample({ ...(await ask(`example/${first.row}`)), ...purpose }, `${verb}: id ${first.id}. ${text}. Skip leaves it as it is.`);
  return element("li", {},
    element("div", {}, ...content(first, run.pictures, "small")),
    element("div", {}, element("div", { className: "quiet" }, `id ${first.id}, labelled ${describe(first.given, first)}`), text),
    element("button", { onclick: (event) => act(event, open) }, verb));
}

function show(tab, title, items, draw) {
  const more = () => {
    byId("entries").append(...items.splice(0, PAGE).map(draw));
    byId("more").hidden = !items.length;
  };
  byId("list-title").textContent = title;
  byId("entries").replaceChildren();
  (byId("more").onclick = more)();
  showView("list", tab);
}

export async function showOwn() {
  const answers = await ask("own_answers");
  show("list", `${counted(answers.length, "answer")} by ${run.reviewer}, newest first`, answers, (each) =>
    entry(each, `You said ${said(each)}${standing(each)}`, "Change", { replaces: [each.key], was: each.label, start: Array.isArray(each.label) ? each.label : undefined, after: showOwn }));
}

export async function showDisputes() {
  const disputes = await ask("disputes");
  show("disputes", `${counted(disputes.length, "row")} on which answers disagree`, disputes, (answers) =>
    entry(answers[0], answers.map(signed).join("; "), "Decide", { settles: answers.map((each) => each.key), after: showDisputes }));
}
