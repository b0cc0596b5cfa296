// Many flagged images at once, one confusion at a time.
import { byId, counted, element, picturesLoaded } from "./elements.js";
import { act } from "./inputs.js";
import { run, save, showView } from "./screen.js";
import { ask, newKey, UNANSWERED } from "./server.js";

const TILES = 24, LEFT_OUT = -1;
const edits = new Map(), saves = []; // an edit outlives a look at another confusion
let confusions = [], shown = [];

function tile(row, { given, suggested }) {
  const choices = [...new Set([suggested, given, LEFT_OUT, ...run.classes.keys()])];
  const select = element("select", { ariaLabel: "Its class" }, ...choices.map((label) => element("option", { value: label }, run.classes[label] ?? "leave out")));
  const picture = element("button", {}, element("img", { src: `picture/${row}/0/small`, alt: "Change its class" }));
  const made = element("div", {}, picture, select);
  const set = (label) => {
    edits.set(row, (select.value = label));
    made.className = label === LEFT_OUT ? "left-out" : label === suggested ? "" : "changed";
  };
  picture.onclick = () => set(choices[(Math.min(select.selectedIndex, 2) + 1) % 3]);
  select.onchange = () => set(Number(select.value));
  set(edits.get(row) ?? suggested);
  return made;
}

async function showTiles() {
  const pair = confusions[byId("confusion").selectedIndex];
  const rows = (pair?.rows ?? []).toSorted((one, other) => (edits.get(one) === LEFT_OUT) - (edits.get(other) === LEFT_OUT)).slice(0, TILES);
  const tiles = rows.map((row) => tile(row, pair));
  await picturesLoaded(tiles);
  shown = rows;
  byId("save-grid").disabled = byId("confusion").hidden = !pair;
  byId("undo-grid").disabled = !saves.length;
  byId("grid-help").textContent = pair
    ? `${rows.length} of ${pair.rows.length} labelled ${run.classes[pair.given]} that look like ${run.classes[pair.suggested]}. Click a picture or its caption to change it, then save.`
    : "No flagged images wait here.";
  byId("tiles").replaceChildren(...tiles);
}

export async function showGrid() {
  const before = confusions[byId("confusion").selectedIndex], grid = await ask("grid");
  confusions = grid.confusions;
  byId("confusion").replaceChildren(...confusions.map(({ given, suggested, rows }) =>
    element("option", { selected: given === before?.given && suggested === before?.suggested }, `Labelled ${run.classes[given]}, looks like ${run.classes[suggested]} (${rows.length})`)));
  byId("held-back").textContent = grid.held_back
    ? `${counted(grid.held_back, "more flagged image is", "more flagged images are")} under Rows, in this round's sample. A suggestion there would sway the count.`
    : "";
  await showTiles();
  showView("grid");
}

export function saveGrid(event) {
  const answers = shown.filter((row) => edits.get(row) !== LEFT_OUT).map((row) => ({ key: newKey(), row, label: edits.get(row) }));
  if (answers.length) act(event, async () => {
    await save(answers);
    if (saves.at(-1) !== answers) saves.push(answers);
    await showGrid();
  });
}

export function undoGrid(event) {
  const last = saves.at(-1), answers = last?.map(({ key, row }) => ({ key: newKey(), row, label: UNANSWERED, replaces: [key] }));
  if (last) act(event, async () => {
    await save(answers);
    if (saves.at(-1) === last) saves.pop();
    await showGrid();
  });
}

export const forgetEdits = () => edits.clear();

byId("save-grid").onclick = saveGrid;
byId("undo-grid").onclick = undoGrid;
byId("confusion").onchange = () => act(null, showTiles);
