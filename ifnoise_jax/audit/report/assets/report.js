const PAGE = 50;
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll("#errors tbody tr")];
const filters = ["given", "suggested", "kind"];
let first = 0;

function show(from) {
  const matching = rows.filter((row) => filters.every((name) => ["", row.dataset[name]].includes(byId(name).value)));
  const shown = new Set(matching.slice((first = from), from + PAGE));
  for (const row of rows) row.hidden = !shown.has(row);
  byId("shown").textContent = shown.size ? `${from + 1} to ${from + shown.size} of ${matching.length}` : "none";
  byId("previous").disabled = from === 0;
  byId("next").disabled = from + PAGE >= matching.length;
}

if (rows.length) {
  byId("controls").hidden = false;
  for (const name of filters) byId(name).onchange = () => show(0);
  byId("previous").onclick = () => show(first - PAGE);
  byId("next").onclick = () => show(first + PAGE);
  for (const link of document.querySelectorAll("#kinds a")) {
    link.onclick = () => {
      for (const name of filters) byId(name).value = name === "kind" ? link.dataset.kind : "";
      show(0);
    };
  }
  // After Back, the browser restores the filters once the page has loaded.
  addEventListener("pageshow", () => setTimeout(show, 0, first));
  show(0);
}
