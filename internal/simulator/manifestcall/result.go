package manifestcall

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func decisionOf(outcome *simulator.Outcome, now time.Time) *gavelv1.Decision {
	last := outcome.Last
	decision := &gavelv1.Decision{
		Verdict: outcome.Verdict, Findings: outcome.Findings, Steps: outcome.Steps, JsonPatch: PatchOf(outcome), Now: timestamppb.New(now),
		Id: last.GetId(), Charges: last.GetCharges(), Claims: last.GetClaims(), AuditAnnotations: last.GetAuditAnnotations(),
		Allowed: !slices.ContainsFunc(outcome.Findings, severity.Denies),
	}
	Redact(decision, outcome.Redactor)
	return decision
}

// Redact takes credentials out of all that a caller might print. The patch is to be applied, and stays whole.
func Redact(decision *gavelv1.Decision, redactor *redact.Redactor) {
	if !redactor.Found() {
		return
	}
	var texts []*string
	for _, finding := range decision.GetFindings() {
		texts = append(texts, &finding.Field, &finding.Message)
		// An expression may yield a part of a value too short for any search to find.
		for _, evidence := range finding.GetEvidence() {
			evidence.Value = redact.Placeholder
		}
	}
	for _, step := range decision.GetSteps() {
		// A query may be made of one, and is shared with the fact.
		step.Read, texts = nil, append(texts, &step.Detail, &step.NotIdempotent)
		for _, exception := range step.GetExceptions() {
			texts = append(texts, &exception.Detail)
		}
	}
	for _, claim := range decision.GetClaims() {
		texts = append(texts, &claim.Value)
	}
	redactor.Scrub(texts...)
	for key, value := range decision.GetAuditAnnotations() {
		redactor.Scrub(&value)
		decision.AuditAnnotations[key] = value
	}
}

// PatchOf leads from a manifest as it was written to what mutation made of it. That of a review is against its object.
func PatchOf(outcome *simulator.Outcome) string {
	if slices.Equal(outcome.Received, outcome.Final) {
		return ""
	}
	if simulator.IsReview(outcome.Document) {
		return jsonpatch.Text(jsonpatch.Diff(simulator.Parsed(outcome.Received), simulator.Parsed(outcome.Final)))
	}
	written := simulator.Parsed(outcome.Document.JSON)
	return jsonpatch.Text(jsonpatch.Diff(written, asWritten(outcome.Final, written)))
}

// asWritten takes out of an object what it has from the stored one, and no manifest can set.
func asWritten(object []byte, written jsondoc.Value) jsondoc.Value {
	root := simulator.Parsed(object)
	draft := jsondoc.NewDraft(root)
	for _, key := range simulator.InheritedMetadata {
		if member := draft.Get("metadata", key); member != nil {
			member.Set(written.Get("metadata", key))
		}
	}
	if status := draft.Member("status"); status != nil {
		status.Set(written.Member("status"))
	}
	edited, err := draft.Snapshot()
	if err != nil {
		return written // It had all that is put back, so it is as large as an object may be.
	}
	return edited
}

// resultWriter remembers the rules and the namespaces that a release has been warned of.
type resultWriter struct {
	now                   time.Time
	includeObjects        bool
	notIdempotent, madeUp sets.Set[string]
}

func newResultWriter(now time.Time, includeObjects bool) *resultWriter {
	return &resultWriter{now, includeObjects, sets.New[string](), sets.New[string]()}
}

func (w *resultWriter) warningsOf(outcome *simulator.Outcome) (warnings []*gavelv1.Problem) {
	for _, warning := range outcome.Warnings(w.notIdempotent) {
		warnings = append(warnings, &gavelv1.Problem{Field: warning.Field, Message: warning.Message})
	}
	if name := outcome.Caveats.MadeUpNamespace; name != "" && !w.madeUp.Has(name) {
		w.madeUp.Insert(name)
		warnings = append(warnings, &gavelv1.Problem{Message: fmt.Sprintf("there is no Namespace %q, so it was made up with only its name label", name)})
	}
	return warnings
}

func (w *resultWriter) write(result *gavelv1.ManifestResult, outcome *simulator.Outcome) {
	result.Kind = &gavelv1.Kind{ApiVersion: outcome.APIVersion, Kind: outcome.Kind}
	result.Namespace, result.Name, result.Operation, result.NotJudged = outcome.Namespace, outcome.Name, outcome.Operation, outcome.NotJudged
	result.Outcome = &gavelv1.ManifestResult_Decision{Decision: decisionOf(outcome, w.now)}
	result.Warnings = w.warningsOf(outcome)
	if !w.includeObjects || slices.Equal(outcome.Received, outcome.Final) {
		return
	}
	before, after := outcome.Received, outcome.Final
	if !simulator.IsReview(outcome.Document) {
		written := simulator.Parsed(outcome.Document.JSON)
		before, after = asWritten(before, written).AppendJSON(nil), asWritten(after, written).AppendJSON(nil)
	}
	before, after = outcome.Redactor.Pair(before, after, outcome.Kind)
	result.Defaulted, result.Mutated = gavelv1.JSONObject(string(before)), gavelv1.JSONObject(string(after))
}
