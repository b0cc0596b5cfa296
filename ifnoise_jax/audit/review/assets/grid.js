// Many flagged images at once, one confusion at a time.
import { perform } from "./acts.js";
import { byId, counted, element, picturesLoaded } from "./elements.js";
import { act } from "./inputs.js";
import { run, showView } from "./screen.js";
import { ask, newKey } from "./server.js";

const TILES = 24, LEFT_OUT = -1;
const edits = new Map(); // an edit outlives a look at another confusion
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
  await showTiles();
  showView("grid");
}

export function saveGrid(event) {
  const answers = shown.filter((row) => edits.get(row) !== LEFT_OUT).map((row) => ({ key: newKey(), row, label: edits.get(row) }));
  const done = { answers, text: `Saved ${counted(answers.length, "image")}.`, back: showGrid };
  if (answers.length) act(event, async () => {
    await perform(done);
    await showGrid();
  });
}

export const forgetEdits = () => edits.clear();

byId("save-grid").onclick = saveGrid;
byId("confusion").onchange = () => act(null, showTiles);
