const PAGE = 50;
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll("#errors tbody tr")];
let first = 0;

function show(from) {
  const wanted = byId("class").value;
  const matching = rows.filter((row) => !wanted || row.dataset.classes.split(" ").includes(wanted));
  const shown = new Set(matching.slice((first = from), from + PAGE));
  for (const row of rows) row.hidden = !shown.has(row);
  byId("shown").textContent = shown.size ? `${from + 1} to ${from + shown.size} of ${matching.length}` : "none";
  byId("previous").disabled = from === 0;
  byId("next").disabled = from + PAGE >= matching.length;
}

if (rows.length) {
  byId("controls").hidden = false;
  byId("class").onchange = () => show(0);
  byId("previous").onclick = () => show(first - PAGE);
  byId("next").onclick = () => show(first + PAGE);
  show(0);
}
