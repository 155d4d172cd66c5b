package replay

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/stored/record"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Explanation is one decision, run again step by step. Its JSON form is the stable output of -o json.
type Explanation struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	User  string    `json:"user"`
	Phase string    `json:"phase"`
	// Revision is that of the policies given, and Result is what they make of the request.
	Revision string         `json:"revision"`
	Result   *report.Result `json:"result"`
	// RecordedRevision is empty for an event of an audit log.
	RecordedRevision string         `json:"recordedRevision"`
	Recorded         *report.Result `json:"recorded"`
	// Differs says that Result and Recorded disagree on the verdict, the findings or the patch.
	Differs  bool          `json:"differs"`
	Redacted []record.Part `json:"redacted,omitempty"`
	// LedgerDecides says that the rules allowed the request on condition that the ledger granted its quota or
	// its unique values. A decision log does not record whether it did.
	LedgerDecides bool `json:"ledgerDecides,omitzero"`
	// Facts are those that some rule read.
	Facts []FactRead `json:"facts"`

	input input
	again *rerun
}

// FactRead is a question about the cluster, and its answer in brief.
type FactRead struct {
	Query  string `json:"query"`
	Answer string `json:"answer"`
}

// Find returns the record with an id.
func Find(logs *traffic.Logs, id string) (*traffic.Entry, error) {
	logs.Mention = id
	for entry, err := range logs.Entries() {
		if err != nil || entry.Decision.GetId() == id {
			return entry, err
		}
	}
	hint := "it may be in another replica's log, or have been rotated away, sampled out or dropped"
	if logs.Skipped.Unreadable > 0 {
		hint = "a line that mentions it is torn, or is not a record"
	}
	return nil, fmt.Errorf("no decision %q in %s: %s", id, strings.Join(logs.Paths, ", "), hint)
}

// Explain runs the recorded phase of one request.
func (r *Replayer) Explain(ctx context.Context, entry *traffic.Entry) *Explanation {
	about := subjectOf(entry.Admission)
	t := input{entry: entry, about: about, phase: entry.Phase, admission: entry.Admission, explain: true}
	again := r.run(ctx, t)
	resultOf := func(decision *gavelv1.Decision) *report.Result {
		result := report.Result{
			Source: report.Place(entry.File, entry.Line), File: entry.File, Operation: admissions.OperationName(about.operation),
			Verdict: report.VerdictOf(decision), Findings: report.FindingsOf(decision), Steps: report.StepsOf(decision),
		}
		if object, patch := admissions.Text(entry.Admission.GetObject()), decision.GetJsonPatch(); patch != "" {
			result.Original, result.Object = []byte(object), mutated(object, patch)
		}
		return r.shown(entry, about, again, result)
	}
	e := &Explanation{
		ID: entry.Decision.GetId(), Time: entry.Time.UTC(), User: entry.Admission.GetUser().GetName(), Phase: record.PhaseName(entry.Phase),
		Revision: r.set.GetRevision(), Result: resultOf(again.decision), RecordedRevision: entry.Revision, Recorded: resultOf(entry.Decision),
		Redacted: entry.Redacted, Facts: factsRead(again, redact.For(entry.Admission, again.facts, r.secrets)), input: t, again: again,
	}
	e.LedgerDecides = ledgerDecides(entry.Decision) || ledgerDecides(again.decision)
	_, patchedOtherwise := divergingObjects(entry, again)
	e.Differs = e.Result.Verdict != e.Recorded.Verdict || patchedOtherwise != nil || !slices.Equal(outline(e.Result), outline(e.Recorded))
	return e
}

// ledgerDecides leaves out the charges and claims of rules that do not enforce.
func ledgerDecides(decision *gavelv1.Decision) bool {
	return decision.GetAllowed() &&
		(slices.ContainsFunc(decision.GetCharges(), func(charge *gavelv1.Charge) bool { return len(charge.GetLimit()) > 0 }) ||
			slices.ContainsFunc(decision.GetClaims(), func(claim *gavelv1.Claim) bool { return !claim.GetAdvisory() }))
}

// textOf does not headline as allowed what the ledger may have refused.
func textOf(result report.Result, decision *gavelv1.Decision, palette terminal.Palette) string {
	if ledgerDecides(decision) {
		result.Verdict = report.Unknown
	}
	return result.Text(palette)
}

func outline(result *report.Result) (findings []string) {
	for _, finding := range result.Findings {
		findings = append(findings, fmt.Sprintln(finding.Rule, finding.Code, finding.Field, finding.Actions))
	}
	slices.Sort(findings)
	return findings
}

// read lists the facts that some step asked for.
func (r *rerun) read() (facts []*gavelv1.Fact) {
	for _, fact := range r.facts {
		if slices.ContainsFunc(r.decision.GetSteps(), func(step *gavelv1.Step) bool { return readBy(step, []*gavelv1.Fact{fact}) != nil }) {
			facts = append(facts, fact)
		}
	}
	return facts
}

func factsRead(again *rerun, redactor *redact.Redactor) []FactRead {
	read := []FactRead{}
	for _, fact := range again.read() {
		described := FactRead{report.DescribeQuery(fact.GetQuery()), describeAnswer(fact)}
		redactor.Scrub(&described.Query, &described.Answer)
		read = append(read, described)
	}
	return read
}

func describeAnswer(fact *gavelv1.Fact) string {
	items := fact.GetFound().GetItems()
	switch unavailable := fact.GetUnavailable(); {
	case unavailable != nil:
		return strings.TrimSuffix("unavailable: "+unavailable.GetDetail(), ": ")
	case len(items) == 0:
		return "none"
	case fact.GetQuery().GetAccess() != nil:
		return admissions.Text(items[0])
	}
	var names []string
	for _, item := range items {
		metadata := parse(admissions.Text(item)).Member("metadata")
		names = append(names, Workload{Namespace: metadata.Member("namespace").Text(), Name: metadata.Member("name").Text()}.String())
	}
	return "found " + someOf(names)
}

// Write writes the explanation as report.FormatText or report.FormatJSON.
func (e *Explanation) Write(output io.Writer, format string) error {
	if format == report.FormatJSON {
		return report.WriteJSON(output, e)
	}
	palette := terminal.PaletteFor(output)
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&text, plaintext.Line(fmt.Sprintf(format, args...))) }
	line("decision %s at %s, phase %s, user %q", e.ID, e.Time.Format(time.RFC3339), e.Phase, e.User)
	switch e.RecordedRevision {
	case e.Revision:
		line("revision %s", e.Revision)
	case "":
		line("from an audit log; the policies given are revision %s", e.Revision)
	default:
		line("recorded under revision %s; the policies given are revision %s", e.RecordedRevision, e.Revision)
	}
	if len(e.Redacted) > 0 {
		line("redacted in the log: %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(e.Redacted), "[]"), " ", ", "))
	}
	if e.Differs {
		fmt.Fprintf(&text, "\nAs recorded:\n%s\nWith the policies given:", textOf(*e.Recorded, e.input.entry.Decision, palette))
	}
	text.WriteString("\n" + textOf(*e.Result, e.again.decision, palette))
	if len(e.Facts) > 0 {
		line("  facts")
	}
	for _, fact := range e.Facts {
		line("    %s: %s", fact.Query, fact.Answer)
	}
	if e.LedgerDecides {
		text.WriteString("\nThe ledger has the last word on this request, which needs quota or a unique value. Its answer is not in the decision log.\n" +
			"If it refused, the denial that the client got says why.\n")
	}
	_, err := io.WriteString(output, text.String())
	return err
}
