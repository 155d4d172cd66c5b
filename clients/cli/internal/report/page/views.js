// Each view lists one kind of thing: rows() finds them all, and draw() shows some. Text only ever becomes text nodes.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), typeof properties === "string" ? { className: properties } : properties);
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

const number = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const separated = (items, separator) => items.filter(Boolean).flatMap((item, i) => (i ? [separator, item] : [item]));
const link = (view, filters, ...children) => element("a", { href: addressOf(view, filters) }, children);
const badge = (tone, text = tone) => element("span", `badge ${tone}`, text);
const hasOnly = (filters, ...keys) => Object.keys(filters).every((key) => keys.includes(key));
const noFindings = () => `No ${audit.inBaseline ? "new " : ""}findings${audit.incomplete ? " in what could be audited" : ""}`;
const expiryOf = (exception) => exception?.expiry === "expiring" && element("span", "soon warn", `expires ${exception.expires}`);

function table(columns, rows) {
  const head = element("tr", "", columns.map(([title, className]) => element("th", { scope: "col", className }, title)));
  for (const row of rows) {
    // A narrow screen has no room for columns, so each cell names its own.
    if (row.cells.length === columns.length) columns.forEach(([title], i) => (row.cells[i].dataset.label = title));
  }
  return element("table", "", element("thead", "", head), element("tbody", "", rows));
}

const rowHeader = (...children) => element("th", { scope: "row" }, children);
const countCell = (count, tone = "", content = number(count)) => element("td", `count ${count ? tone : "zero"}`, count ? content : "0");
// A 0 would say that there are none.
const isLeftOut = (severity, filters) => (filters.severity ?? severity) !== severity;
const outcomeCells = (row, filters) => SEVERITIES.map((severity) =>
  (isLeftOut(severity, filters) ? element("td", { className: "count zero", title: "filtered out" }, "–") : countCell(row[severity], severity)));
const OUTCOME_COLUMNS = SEVERITIES.map((severity) => [severity[0].toUpperCase() + severity.slice(1), "count"]);

function affectedCell(row, most) {
  const bar = element("span", "bar");
  bar.style.width = `${(100 * row.affected) / most}%`;
  return element("td", "affected", element("div", "", element("b", "", number(row.affected)), element("span", "track", row.affected > 0 && bar)));
}

const mostAffected = (rows) => rows.reduce((most, row) => Math.max(most, row.affected ?? 0), 1);

const NAMES_IN_SIGHT = 3;

function excusesOf(row, filters) {
  const excuses = tally(row.findings.filter((finding) => finding.severity === "excused"), (finding) => finding.exception || finding.excuse);
  const named = excuses.slice(0, NAMES_IN_SIGHT).map(({ name, excused, findings: [{ exception }] }) => [
    exception ? link("workloads", { ...filters, exception }, name) : name === "failure ignored" ? "failurePolicy: Ignore" : name, ` (${number(excused)}) `, expiryOf(exceptionsByName.get(exception)),
  ]);
  if (excuses.length > named.length) named.push(link("exceptions", filters, `${number(excuses.length - named.length)} more`));
  return named.length > 0 && element("small", "", "Excused by ", separated(named, " · "));
}

const rulesView = {
  noun: "rule",
  note: "Numbers count workloads. Affected ones break the rule and have no excuse, so they would be denied if it were enforced.",
  rows({ findings: found }, filters) {
    const rows = tally(found, (finding) => finding.rule);
    if (!hasOnly(filters, "rule")) return rows;
    const listed = new Map(rows.map((row) => [row.name, row]));
    for (const rule of audit.rules.filter(({ name }) => name === (filters.rule ?? name))) {
      const row = listed.get(rule.name);
      if (row) row.inBaseline = rule.findings - row.findings.length;
      else rows.push({ name: rule.name, inBaseline: rule.findings, notAudited: rule.notAudited });
    }
    return rows;
  },
  draw(shown, filters, all) {
    const most = mostAffected(all);
    const columns = [["Rule", ""], ["Affected", "affected"], ["Namespaces", "count"], ...OUTCOME_COLUMNS];
    return table(columns, shown.map((row) => {
      const inBaseline = row.inBaseline > 0 && element("small", "", `${plural(row.inBaseline, "finding")} in the baseline`);
      if (!row.findings) {
        const state = row.notAudited ? "Not audited: it validates no CREATE" : noFindings();
        return element("tr", "", rowHeader(row.name, inBaseline), element("td", { colSpan: columns.length - 1, className: "faint" }, state));
      }
      const own = { ...filters, rule: row.name };
      const failed = countWorkloads(row.findings, (finding) => finding.judged === "no");
      const notJudged = failed > 0 && element("small", "", link("workloads", { ...own, judged: "no" }, `Could not judge ${plural(failed, "workload")}`));
      const namespaces = new Set(row.findings.filter((finding) => finding.affects).map((finding) => finding.workload.namespace));
      namespaces.delete("(cluster)");
      const toNamespaces = link("namespaces", own, number(namespaces.size));
      toNamespaces.ariaLabel = `${plural(namespaces.size, "namespace")} affected by ${row.name}`;
      return element("tr", "", rowHeader(link("workloads", own, row.name), notJudged, excusesOf(row, own), inBaseline),
        affectedCell(row, most), countCell(namespaces.size, "", toNamespaces), outcomeCells(row, filters));
    }));
  },
};

const namespacesView = {
  noun: "namespace",
  note: "Those with findings, the most denials first. Affected and the outcomes count workloads.",
  rows: ({ findings: found }) => tally(found, (finding) => finding.workload.namespace),
  draw(shown, filters, all) {
    const most = mostAffected(all);
    return table([["Namespace", ""], ["Affected", "affected"], ["Findings", "count"], ...OUTCOME_COLUMNS], shown.map((row) =>
      element("tr", "", rowHeader(link("workloads", { ...filters, namespace: row.name }, row.name)),
        affectedCell(row, most), countCell(row.findings.length), outcomeCells(row, filters))));
  },
};

function stateOf({ use, expiry, detail }) {
  if (expiry === "expired") return [badge("deny", "expired"), element("small", "", "It excuses nothing: renew it, or delete it.")];
  const states = {
    used: [badge("excused", "in use")],
    unused: [badge("audit", "unused"), element("small", "", `It excuses no stored object${detail && ` ${detail}`}.`)],
    unknown: [badge("unknown"), element("small", "", `It excused nothing here, but ${detail}.`)],
  };
  return [expiry && [badge("warn", expiry), " "], states[use]];
}

const exceptionsView = {
  noun: "exception",
  note: "A state is for the whole audit, whatever the filters. Before you delete one that is unused, see with gavel replay whether requests need it.",
  rows({ findings: found }, filters) {
    const excusing = Map.groupBy(found, (finding) => finding.exception);
    const isNamed = ({ name, rules }) => hasOnly(filters, "rule", "exception") && name === (filters.exception ?? name) && (!filters.rule || rules.includes(filters.rule));
    const urgency = ({ expiry, use }) => ["expiring", "expired", "unused", "used", "unknown"].indexOf(expiry || use);
    return audit.exceptions.filter((exception) => excusing.has(exception.name) || isNamed(exception))
      .map((exception) => ({ ...exception, excused: countWorkloads(excusing.get(exception.name) ?? []) }))
      .sort((a, b) => urgency(a) - urgency(b) || b.excused - a.excused);
  },
  draw: (shown, filters) => table([["Exception", ""], ["State", "state"], ["Workloads excused", "count"], ["Expires", "words"], ["Owner", "words"]], shown.map((row) =>
    element("tr", "",
      rowHeader(row.excused ? link("workloads", { ...filters, exception: row.name }, row.name) : row.name, element("small", "", `For ${row.rules.join(", ")}`),
        hasOnly(filters) && row.workloads > row.excused && element("small", "", `${plural(row.workloads - row.excused, "more workload")} in the baseline`)),
      element("td", "state", stateOf(row)), countCell(row.excused), element("td", "", row.expires || "never"), element("td", row.owner ? "" : "zero", row.owner || "none")))),
};

function findingItem(finding) {
  const exception = exceptionsByName.get(finding.exception);
  const excuse = finding.exception
    ? [`excused by exception ${finding.exception}`, exception?.owner && ` of ${exception.owner}`, " ", expiryOf(exception) || (exception?.expires && `until ${exception.expires}`)]
    : finding.excuse;
  const help = finding.help && element("a", { href: finding.help, rel: "noreferrer", ariaLabel: `Help for this rule: ${finding.rule}` }, "Help for this rule ↗");
  const path = finding.field.split(/(?=\.)/).map((step) => [step, element("wbr", "")]);
  return element("li", "finding", badge(finding.severity), element("div", "",
    element("p", "message", finding.message), finding.field && element("code", "", path),
    element("small", "", separated([element("span", "rule", finding.rule), finding.code, finding.remarks, excuse, help], " · "))));
}

// The verdict is on the whole workload, whatever the filters hide.
function verdictOf({ findings: all, doubt }, shown) {
  const denies = (finding) => finding.severity === "deny";
  if (all.some(denies)) return ["deny", shown.some(denies) ? "Would be denied" : "Would be denied, by a hidden finding"];
  if (doubt || all.some((finding) => finding.judged === "no")) return ["unknown", "Not fully judged"];
  if (!all.length) return ["allow", noFindings()];
  if (audit.inBaseline) return ["allow", "No new denial"];
  return ["allow", audit.incomplete ? "No denial found" : "Allowed"];
}

function workloadCard({ workload, findings: own }, filters) {
  const { namespace, kind, name, doubt } = workload;
  const whole = { namespace, kind, name };
  const [tone, verdict] = verdictOf(workload, own);
  const others = workload.findings.length - own.length;
  return element("article", tone,
    element("header", "",
      element("h3", "", element("span", "faint", kind), " ", link("workloads", whole, name || "(no name)")),
      element("span", "faint", "in ", filters.namespace ? namespace : link("workloads", { ...filters, namespace }, namespace)),
      element("strong", "verdict", verdict)),
    doubt && element("p", "others", `Not judged: ${doubt}`),
    own.length > 0 && element("ul", "", own.toSorted((a, b) => rankOf(a) - rankOf(b)).map(findingItem)),
    others > 0 && element("p", "others", link("workloads", whole, `The filters hide ${plural(others, "more finding")} of this workload`)));
}

const workloadsView = {
  noun: "workload",
  note: "Denials come first. Each finding says what is wrong, and in which field.",
  rows({ findings: found, spotless }, filters) {
    // Whoever asks for a workload must be able to tell one that is in order from one that was not audited.
    const asked = spotless.filter((workload) => filters.search || filters.name || workload.doubt);
    return byWorkload(found).concat(asked.map((workload) => ({ workload, findings: [] })));
  },
  nameOf: (row) => `${row.workload.namespace}/${row.workload.name}`,
  draw: (shown, filters) => shown.map((row) => workloadCard(row, filters)),
};

const VIEWS = { rules: rulesView, namespaces: namespacesView, exceptions: exceptionsView, workloads: workloadsView };

// Leads are the few changes that would do the most, among what the filters select.
function leads({ rules, namespaces: [namespace], exceptions }, filters) {
  const [rule] = rules;
  const clean = rules.filter((row) => !row.findings && !row.notAudited && !row.inBaseline).map((row) => row.name);
  const share = (row) => ` has the most workloads that ${row.deny ? "would be denied" : "are affected"}: ${number(row.deny || row.affected)}.`;
  const expiring = exceptions.filter((exception) => exception.expiry === "expiring" && exception.excused);
  const idle = exceptions.filter((exception) => exception.use === "unused");
  const toExceptions = (text) => link("exceptions", filters, text);
  const items = [
    rule?.affected && !filters.rule && ["Rule ", link("workloads", { ...filters, rule: rule.name }, rule.name), share(rule)],
    namespace?.affected && !filters.namespace &&
      ["Namespace ", link("workloads", { ...filters, namespace: namespace.name }, namespace.name), share(namespace)],
    expiring.length && [toExceptions(`${plural(expiring.length, "exception")} in use`), ` will expire ${expiring.length > 1 ? "soon, the first " : ""}on ${expiring.map((row) => row.expires).sort()[0]}.`],
    idle.length && [toExceptions(plural(idle.length, "exception")), `${idle.length === 1 ? " is" : " are"} unused or expired.`],
    clean.length && !filters.rule &&
      `${noFindings()}: ${clean.slice(0, NAMES_IN_SIGHT).join(", ")}${clean.length > NAMES_IN_SIGHT ? `, and ${plural(clean.length - NAMES_IN_SIGHT, "more rule")} at the end of the list` : ""}.`,
  ].filter(Boolean);
  return items.length > 0 && element("aside", "", element("h3", "", "Where to start"), element("ul", "", items.map((item) => element("li", "", item))));
}

