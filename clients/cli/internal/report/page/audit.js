"use strict";

// The audit's data, and what a set of filters selects of it. pagedata.go writes the data.

const OUTCOMES = {
  deny: { title: "Would be denied", meaning: "If it were created now" },
  unknown: { title: "Unknown", meaning: "A rule lacked a fact" },
  warn: { title: "Warn", meaning: "A rule warns its writer" },
  audit: { title: "Audit", meaning: "A rule only records it" },
  excused: { title: "Excused", meaning: "By an exception, or ignored" },
};
const SEVERITIES = Object.keys(OUTCOMES);

const [MARK_AFFECTS, MARK_NOT_JUDGED] = [1, 2];

const audit = JSON.parse(document.getElementById("data").textContent);
const { texts } = audit;
const workloads = audit.workloads.map((row) => ({ namespace: texts[row[0]], kind: texts[row[1]], name: texts[row[2]], doubt: texts[row[3]], findings: [] }));
const findings = audit.findings.map((row) => ({
  workload: workloads[row[0]], affects: (row[1] & MARK_AFFECTS) > 0, judged: row[1] & MARK_NOT_JUDGED ? "no" : "yes",
  severity: texts[row[2]], rule: texts[row[3]], code: texts[row[4]], field: texts[row[5]],
  message: texts[row[6]], remarks: texts[row[7]], exception: texts[row[8]], excuse: texts[row[9]], help: texts[row[10]],
}));
for (const finding of findings) finding.workload.findings.push(finding);
const exceptionsByName = new Map(audit.exceptions.map((exception) => [exception.name, exception]));

const WORKLOAD_FILTERS = ["namespace", "kind", "name"];
const FINDING_FILTERS = ["rule", "severity", "exception", "judged"];
const FILTERS = ["search", ...WORKLOAD_FILTERS, ...FINDING_FILTERS];

const titleOf = (workload) => `${workload.kind} ${workload.namespace}/${workload.name}`;
const wordsOf = (finding) => `${titleOf(finding.workload)} ${finding.rule} ${finding.code} ${finding.field} ${finding.message} ${finding.remarks} ${finding.exception}`;

// A filter that matches nothing selects nothing: to drop it would show another team's findings.
function select(filters) {
  const words = (filters.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (item, textOf) => words.every((word) => (item.lowered ??= textOf(item).toLowerCase()).includes(word));
  const [ofWorkload, ofFinding] = [WORKLOAD_FILTERS, FINDING_FILTERS].map((keys) => keys.filter((key) => key in filters));
  const fits = (item, keys) => keys.every((key) => item[key] === filters[key]);
  if (Object.keys(filters).some((key) => !FILTERS.includes(key))) return { findings: [], spotless: [] };
  return {
    findings: findings.filter((finding) => fits(finding.workload, ofWorkload) && fits(finding, ofFinding) && hasWords(finding, wordsOf)),
    spotless: workloads.filter((workload) => !workload.findings.length && fits(workload, ofWorkload) && hasWords(workload, titleOf) &&
      fits({ judged: workload.doubt ? "no" : "yes" }, ofFinding)),
  };
}

// One workload's findings are always together, so each is counted as it first appears.
function countWorkloads(found, test = () => true) {
  let count = 0;
  let last;
  for (const finding of found) {
    if (finding.workload !== last && test(finding)) {
      count++;
      last = finding.workload;
    }
  }
  return count;
}

// Returns a row for each value of a key, with the gravest first, as in the text's summary.
function tally(found, keyOf) {
  const rows = [...Map.groupBy(found, keyOf)].map(([name, own]) => {
    const row = { name, findings: own, affected: countWorkloads(own, (finding) => finding.affects) };
    for (const severity of SEVERITIES) row[severity] = countWorkloads(own, (finding) => finding.severity === severity);
    return row;
  });
  return rows.sort((a, b) => b.deny - a.deny || b.affected - a.affected || b.unknown - a.unknown || b.excused - a.excused || (a.name < b.name ? -1 : 1));
}

const rankOf = (finding) => SEVERITIES.indexOf(finding.severity);
const gravestRank = (found) => found.reduce((rank, finding) => Math.min(rank, rankOf(finding)), SEVERITIES.length);

function byWorkload(found) {
  const rows = [...Map.groupBy(found, (finding) => finding.workload)].map(([workload, own]) => ({ workload, findings: own, rank: gravestRank(own) }));
  return rows.sort((a, b) => a.rank - b.rank);
}

