"use strict";

// Laying out many thousands of rows takes seconds, so the rest wait for a click.
const FIRST_ROWS = 500;

const filters = document.getElementById("filters");
const selects = [...filters.querySelectorAll("select")];
const rows = [...document.querySelectorAll("#findings tbody tr")];
const more = document.getElementById("more");

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function drawChart(matching) {
  const byRule = [...Map.groupBy(matching, (row) => row.dataset.rule)].sort((a, b) => b[1].length - a[1].length);
  const bars = byRule.map(([rule, found]) => {
    const bar = element("span", "bar");
    for (const [severity, part] of Map.groupBy(found, (row) => row.dataset.severity)) {
      const segment = element("span", severity);
      segment.style.width = `${(100 * part.length) / byRule[0][1].length}%`;
      segment.title = `${part.length} ${severity}`;
      bar.append(segment);
    }
    const button = element("button", "");
    button.append(element("span", "rule", rule), bar, element("span", "total", found.length));
    button.addEventListener("click", () => {
      filters.elements.rule.value = filters.elements.rule.value === rule ? "" : rule;
      filtersChanged();
    });
    return button;
  });
  document.getElementById("chart").replaceChildren(...bars);
}

function show(limit) {
  const chosen = selects.filter((select) => select.value).map((select) => [select.name, select.value]);
  const matching = rows.filter((row) => chosen.every(([name, value]) => row.dataset[name] === value));
  const visible = new Set(matching.slice(0, limit));
  for (const row of rows) row.hidden = !visible.has(row);
  more.hidden = visible.size === matching.length;
  more.textContent = `Show all ${matching.length}`;
  document.getElementById("shown").textContent = `${matching.length} of ${rows.length} findings`;
  drawChart(matching);
}

// The address holds the filters, so that a view can be passed on as a link.
function filtersChanged() {
  const chosen = [...new FormData(filters)].filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  show(FIRST_ROWS);
}

function readAddress() {
  const chosen = new URLSearchParams(location.hash.slice(1));
  for (const select of selects) {
    select.value = chosen.get(select.name) ?? "";
    select.selectedIndex = Math.max(select.selectedIndex, 0);
  }
  show(FIRST_ROWS);
}

filters.addEventListener("change", filtersChanged);
more.addEventListener("click", () => show(Infinity));
document.getElementById("clear").addEventListener("click", () => {
  filters.reset();
  filtersChanged();
});
addEventListener("hashchange", readAddress);
readAddress();
