// Users' text reaches the page only as text nodes. The page moves on only once the server has an answer on disk.
const CANNOT_TELL = -3, UNANSWERED = -4, DIGITS = "1234567890", CLASSES_TO_LIST = 60;
const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;

let run, current, shownClasses = [], confusions = [], view = "rows", work = Promise.resolve();
const skipped = new Set(), history = [], examples = new Map();

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const sending = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && sending).catch(() => {
    throw new Error("The review has stopped. Earlier answers are safe; start `ifnoise review` again to go on.");
  });
  if (response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).error ?? "Open the address that `ifnoise review` printed.");
}

function tell(text, waiting = false) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text, className: waiting ? "waiting" : "" });
}

// Keys that come quickly wait their turn, so each answers the row that follows the last.
const queued = (action) => (...given) => {
  work = work.then(() => action(...given)).then(() => tell(""), (error) => tell(`Not saved. ${error.message}`));
};

function exampleOf(row) {
  if (!examples.has(row)) {
    examples.set(row, ask(`example/${row}`));
    examples.get(row).catch(() => examples.delete(row));
    if (run.pictures) new Image().src = `picture/${row}/0/full`;
  }
  return examples.get(row);
}

function content({ row, cells }, size) {
  const pictures = Array.from({ length: run.pictures }, (_, index) =>
    element("img", { src: `picture/${row}/${index}/${size}`, alt: "The example" }));
  const fields = cells.map(([name, cell]) =>
    element("div", { className: cell.length > 30 ? "long" : "" }, element("dt", {}, name), element("dd", { dir: "auto" }, cell)));
  return [...pictures, ...(fields.length ? [element("dl", {}, ...fields)] : [])];
}

function showView(name) {
  view = name;
  for (const each of ["rows", "grid", "done"]) byId(each).hidden = each !== name;
  byId("to-grid").hidden = !run.pictures || name === "grid";
  byId("to-rows").hidden = name !== "grid";
  for (const id of ["undo", "undo-grid", "undo-last"]) byId(id).disabled = !history.length;
  const { estimate, reviewed, wrong, answers } = run;
  Object.assign(byId("bar"), { max: answers.length || 1, value: answers.filter((each) => each !== UNANSWERED).length });
  const measured = estimate
    ? [element("b", {}, `About ${percent(estimate.share)} of all labels are wrong`), ` (${percent(estimate.low)} to ${percent(estimate.high)}). `]
    : ["Answer the rows as they come, and the share of wrong labels appears here. "];
  byId("estimate").replaceChildren(...measured, element("span", { className: "quiet" }, `${reviewed} reviewed, ${wrong} changed.`));
}

function listClasses() {
  const typed = byId("search").value.trim().toLowerCase(), names = run.classes.map((name) => name.toLowerCase());
  const rivals = names.length > DIGITS.length ? current.rivals.map((rival) => rival.label) : [];
  const rank = (label) => (typed ? (names[label] === typed ? 0 : names[label].startsWith(typed) ? 1 : 2) : +!rivals.includes(label));
  shownClasses = [...names.keys()].filter((label) => names[label].includes(typed)).sort((a, b) => rank(a) - rank(b));
  const keyOf = (place) => (typed ? (place ? "" : "Enter") : (DIGITS[place] ?? ""));
  byId("classes").replaceChildren(...shownClasses.slice(0, CLASSES_TO_LIST).map((label, place) =>
    element("button", { onclick: () => answer(() => label) }, keyOf(place) && element("kbd", {}, keyOf(place)), ` ${run.classes[label]}`)));
}

function showDone() {
  const left = run.answers.filter((each) => each === UNANSWERED).length;
  byId("done-title").textContent = run.queue.length ? "That is the end of this round" : "Every row has been asked";
  byId("done-text").textContent = "Your answers are saved. Refit to update the model and the report" +
    (run.queue.length ? ", and to get the next rows." : ".") + (left ? ` You skipped ${left}, which widens the range above.` : "");
  byId("revisit").hidden = !left;
  showView("done");
}

async function showRow(row) {
  const open = run.queue.filter((each, place) => run.answers[place] === UNANSWERED && !skipped.has(each));
  row ??= open[0];
  if (row === undefined) return showDone();
  current = await exampleOf(row);
  open.slice(0, 4).forEach(exampleOf);
  const { id, given, votes, suggested, rivals } = current, names = run.classes;
  byId("place").textContent = `Row ${run.queue.indexOf(row) + 1} of ${run.queue.length}, id ${id}. ${history.length ? "" : run.advice}`;
  byId("example").replaceChildren(...content(current, "full"));
  byId("example").scrollTop = 0;
  byId("given").textContent = names[given];
  byId("votes").textContent = votes.length ? `Votes: ${votes.map(([who, label]) => `${who}: ${names[label]}`).join(" · ")}` : "";
  byId("hint").textContent = suggested === null || suggested === given ? "Or change it to:" : `The model suggests ${names[suggested]}. Change it to:`;
  byId("rivals").replaceChildren(...rivals.filter((rival) => rival.examples.length).map(({ label, examples }) =>
    element("div", {}, element("h3", {}, `Similar, and labelled ${names[label]}`), ...examples.flatMap((each) => content(each, "small")))));
  Object.assign(byId("search"), { value: "", hidden: names.length <= DIGITS.length });
  document.activeElement.blur();
  listClasses();
  showView("rows");
}

async function save(pairs) {
  Object.assign(run, await ask("answers", pairs));
}

const answer = queued(async (choose) => {
  const label = view === "rows" ? choose() : undefined;
  if (label === undefined) return;
  await save([[current.row, label]]);
  history.push({ rows: [current.row] });
  await showRow();
});

const skip = queued(async () => {
  if (view !== "rows") return;
  skipped.add(current.row);
  history.push({ rows: [current.row], skipped: true });
  await showRow();
});

const undo = queued(async () => {
  const last = history.at(-1);
  if (!last) return;
  if (!last.skipped) await save(last.rows.map((row) => [row, UNANSWERED]));
  history.pop();
  skipped.delete(last.rows[0]);
  await (last.grid ? showGrid() : showRow(last.rows[0]));
});

const refit = queued(async () => {
  tell("Learning from your answers. This can take half a minute.", true);
  run = await ask("refit", {});
  for (const each of [skipped, examples]) each.clear();
  history.length = 0;
  await showRow();
});

// A tile turns through the suggested class, the given class, and no answer.
function showTiles() {
  const pair = confusions[byId("confusion").selectedIndex];
  byId("save-grid").disabled = byId("confusion").hidden = !pair;
  const captions = pair ? [run.classes[pair.suggested], run.classes[pair.given], "leave out"] : [];
  byId("grid-help").textContent = pair
    ? `These are labelled ${captions[1]} but look like ${captions[0]}. Click any whose caption is wrong, then save.`
    : "No flagged images are waiting.";
  byId("tiles").replaceChildren(...(pair?.rows ?? []).map((row) => {
    const caption = element("span", {}, captions[0]);
    const tile = element("button", {}, element("img", { src: `picture/${row}/0/small`, alt: "" }), caption);
    Object.assign(tile.dataset, { row, turn: 0 });
    tile.onclick = () => (caption.textContent = captions[(tile.dataset.turn = (+tile.dataset.turn + 1) % 3)]);
    return tile;
  }));
}

async function showGrid() {
  confusions = await ask("confusions");
  byId("confusion").replaceChildren(...confusions.map(({ given, suggested, count }) =>
    element("option", {}, `Labelled ${run.classes[given]}, looks like ${run.classes[suggested]} (${count})`)));
  document.activeElement.blur();
  showTiles();
  showView("grid");
}

const saveGrid = queued(async () => {
  const pair = confusions[byId("confusion").selectedIndex];
  const pairs = [...byId("tiles").children].filter(({ dataset }) => dataset.turn !== "2")
    .map(({ dataset }) => [+dataset.row, dataset.turn === "0" ? pair.suggested : pair.given]);
  if (!pairs.length) return;
  await save(pairs);
  history.push({ rows: pairs.map(([row]) => row), grid: true });
  await showGrid();
});

const keep = () => answer(() => current.given), unsure = () => answer(() => CANNOT_TELL);
const clicks = {
  keep, unsure, skip, undo, refit, "undo-grid": undo, "undo-last": undo, "refit-now": refit, "save-grid": saveGrid,
  "to-grid": queued(showGrid), "to-rows": queued(showRow), revisit: queued(() => (skipped.clear(), showRow())),
};
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = () => action();
byId("confusion").onchange = showTiles;
byId("search").oninput = listClasses;

document.onkeydown = (event) => {
  const key = event.key.toLowerCase(), target = event.target;
  if (event.ctrlKey || event.metaKey || event.altKey || target === byId("confusion")) return;
  if (target === byId("search")) {
    const first = shownClasses[0];
    if (key === "enter" && target.value.trim()) answer(() => first);
    if (key === "escape") target.blur();
    return;
  }
  if (key === "enter" && target.matches("button") && !target.closest("#tiles")) return;
  const keys = {
    rows: { enter: keep, k: keep, "?": unsure, s: skip, "/": () => byId("search").focus(), g: run.pictures && clicks["to-grid"] },
    grid: { enter: saveGrid, g: clicks["to-rows"] },
    done: { r: refit, g: run.pictures && clicks["to-grid"] },
  }[view];
  const action = key === "u" ? undo : DIGITS.includes(key) ? () => answer(() => shownClasses[DIGITS.indexOf(key)]) : keys[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
};

queued(async () => {
  run = await ask("overview");
  document.title = byId("title").textContent = `Review: ${run.title}`;
  await showRow();
})();
