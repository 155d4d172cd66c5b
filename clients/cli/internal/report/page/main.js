// Shows what the address asks for, a page at a time, so that a large audit opens as fast as a small one.

const PAGE_SIZE = 50;
const FILTER_NAMES = { search: "Search", namespace: "Namespace", kind: "Kind", name: "Name", rule: "Rule", severity: "Outcome", exception: "Exception", judged: "Judged" };

const [form, counted, heading, list] = ["filters", "counted", "heading", "list"].map((id) => document.getElementById(id));
const capital = (text) => text[0].toUpperCase() + text.slice(1);

// The controls are made once and then updated, so that they keep the focus.
function controls(id, names) {
  const made = names.map((name) => [name, element("a", name)]);
  document.getElementById(id).append(...made.map(([, control]) => control));
  return made;
}
const tiles = controls("tiles", SEVERITIES);
const tabs = controls("views", Object.keys(VIEWS));

const choices = {
  namespace: [...new Set(workloads.map((workload) => workload.namespace))].sort(),
  rule: audit.rules.map((rule) => rule.name).sort(),
  severity: SEVERITIES,
};
for (const [key, values] of Object.entries(choices)) {
  for (const value of ["", ...values]) form.elements[key].append(new Option(value || "All", value));
}

function showForm(filters) {
  if (form.elements.search.value !== (filters.search ?? "")) form.elements.search.value = filters.search ?? "";
  for (const [key, values] of Object.entries(choices)) {
    const control = form.elements[key];
    const value = filters[key] ?? "";
    control.length = values.length + 1;
    if (value && !values.includes(value)) control.append(new Option(`${value} (not on this page)`, value));
    control.value = value;
  }
}

function showCounts({ findings: found, spotless }, filters) {
  const [some, all] = [countWorkloads(found), countWorkloads(findings)];
  const clean = spotless.filter((workload) => !workload.doubt).length;
  const counts = hasOnly(filters)
    ? `The whole audit has ${plural(findings.length, "finding")} in ${plural(all, "workload")}.`
    : `The filters select ${number(found.length)} of ${plural(findings.length, "finding")}, in ${plural(some, "workload")}.`;
  counted.textContent = `${counts}${clean ? ` ${plural(clean, some ? "other workload" : "workload")} ${clean === 1 ? "has" : "have"} none.` : ""}`;
  if (!hasOnly(filters)) counted.append(" The counts below are of these findings only.");
  for (const [severity, tile] of tiles) {
    const own = found.filter((finding) => finding.severity === severity);
    const count = countWorkloads(own);
    const isChosen = filters.severity === severity;
    tile.href = addressOf("workloads", { ...filters, severity: isChosen ? "" : severity });
    tile.ariaCurrent = isChosen ? "true" : null;
    tile.replaceChildren(element("strong", "", OUTCOMES[severity].title),
      isLeftOut(severity, filters) ? element("span", "faint", "filtered out") : element("span", "", element("b", "", number(count)), count === 1 ? " workload" : " workloads"),
      element("small", "", OUTCOMES[severity].meaning));
  }
}

function chips({ filters, view }) {
  const each = Object.entries(filters).map(([key, value]) => {
    const text = `${FILTERS.includes(key) ? FILTER_NAMES[key] : key}: ${value}`;
    return element("a", { href: addressOf(view, { ...filters, [key]: "" }), className: "chip", ariaLabel: `Remove the filter ${text}` }, text, element("span", "", " ✕"));
  });
  return each.length > 0 && element("p", "chips", each, link(view, {}, "Clear all filters"));
}

function whyEmpty({ filters, view }, { findings: found }) {
  const strange = Object.keys(filters).find((key) => !FILTERS.includes(key));
  if (strange !== undefined) return `This page has no filter "${strange}", so it shows nothing for this address.`;
  if (view === "exceptions" && hasOnly(filters)) return "The policies have no exceptions.";
  if (view === "exceptions" && found.length) return "No exception excuses the findings that the filters select.";
  if (hasOnly(filters)) return `${noFindings()}.`;
  const absent = ["namespace", "rule"].find((key) => filters[key] && !choices[key].includes(filters[key]));
  // What a baseline covers whole is not on the page.
  if (absent && !audit.inBaseline) return `This audit has nothing for the ${absent} ${filters[absent]}. It may be gone, or may not have been audited.`;
  if (audit.rules.some((rule) => rule.name === filters.rule && rule.notAudited)) return `The rule ${filters.rule} is not audited: it validates no CREATE.`;
  const elsewhere = audit.inBaseline ? "have all its findings in the baseline" : "not have been audited";
  if (filters.name || filters.search) return `Nothing matches these filters. A workload that is not on this page may ${elsewhere}.`;
  return `${noFindings()} match these filters.`;
}

function pager({ view, filters }, page, pages) {
  const step = (to, rel, text) => (to >= 1 && to <= pages ? element("a", { href: addressOf(view, filters, to), rel }, text) : element("span", "faint", text));
  return pages > 1 && element("nav", { className: "pager", ariaLabel: "Pages" },
    step(page - 1, "prev", "← Previous"), `Page ${number(page)} of ${number(pages)}`, step(page + 1, "next", "Next →"));
}

// The browser's own search unfolds this, so it finds a name on any page.
function index({ view, filters }, rows, pages) {
  const { noun, nameOf = (row) => row.name } = VIEWS[view];
  return pages > 1 && element("details", "index", element("summary", "", `Names of all ${plural(rows.length, noun)}, by page`),
    Array.from({ length: pages }, (_, i) => element("p", "",
      element("a", { href: addressOf(view, filters, i + 1) }, `Page ${i + 1}`), " ", rows.slice(i * PAGE_SIZE, (i + 1) * PAGE_SIZE).map(nameOf).join(", "))));
}

function show(pageSize = PAGE_SIZE) {
  const state = readAddress();
  const { filters, view } = state;
  const selected = select(filters);
  const rowsOf = Object.fromEntries(Object.entries(VIEWS).map(([name, each]) => [name, each.rows(selected, filters)]));
  showForm(filters);
  showCounts(selected, filters);
  for (const [name, tab] of tabs) {
    tab.href = addressOf(name, filters);
    tab.ariaCurrent = name === view ? "page" : null;
    tab.replaceChildren(`${capital(name)} `, element("span", "faint", number(rowsOf[name].length)));
  }
  const rows = rowsOf[view];
  const pages = Math.ceil(rows.length / pageSize) || 1;
  const page = Math.min(state.page, pages);
  const first = (page - 1) * pageSize;
  const shown = rows.slice(first, first + pageSize);
  heading.textContent = pages > 1 ? `${capital(view)} ${number(first + 1)} to ${number(first + shown.length)} of ${number(rows.length)}` : plural(rows.length, VIEWS[view].noun);
  list.replaceChildren(element("div", "", chips(state), rows.length
    ? [view === "rules" && page === 1 && leads(rowsOf, filters), element("div", "above", element("p", "faint", VIEWS[view].note), pager(state, page, pages)),
      VIEWS[view].draw(shown, filters, rows), pager(state, page, pages), index(state, rows, pages)]
    : element("p", { id: "empty" }, whyEmpty(state, selected))));
}

function go(address, replace = false) {
  if (address !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", address);
  show();
}

const linksInList = () => [...list.querySelectorAll("a")];

document.querySelector("main").addEventListener("click", (event) => {
  const target = event.target.closest('a[href^="#"]');
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const place = linksInList().indexOf(target);
  history.replaceState({ place }, "");
  go(target.getAttribute("href"));
  if (target.closest("#tiles, #views")) return;
  // The link may have gone with its list, so its reader starts at the top of the new one.
  heading.focus({ preventScroll: true });
  heading.scrollIntoView({ block: "nearest" });
  document.getElementById("views").scrollIntoView({ block: "nearest" });
});

function formChanged({ target: { name, value } }) {
  const { filters, view } = readAddress();
  // Back skips over each letter of a search.
  go(addressOf(name === "search" ? "workloads" : view, { ...filters, [name]: value }), name === "search" && "search" in filters && view === "workloads");
  form.elements[name].scrollIntoView({ block: "nearest" });
}
form.elements.search.addEventListener("input", formChanged);
for (const key of Object.keys(choices)) form.elements[key].addEventListener("change", formChanged);
form.addEventListener("submit", (event) => event.preventDefault());

addEventListener("popstate", ({ state }) => {
  const hadFocus = list.contains(document.activeElement);
  show();
  (linksInList()[state?.place] ?? (hadFocus ? heading : null))?.focus({ preventScroll: true });
});

let folded = [];
addEventListener("beforeprint", () => {
  show(Number.MAX_SAFE_INTEGER);
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
  show();
});

show();
document.getElementById("report").hidden = false;
