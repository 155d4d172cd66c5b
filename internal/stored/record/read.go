package record

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var (
	// ErrForeign means that a line is something other than a record, or is damaged.
	ErrForeign = errors.New("not a decision record")
	// ErrNewer means that a line is a record that this build cannot read.
	ErrNewer = errors.New("the log was written by a newer Gavel")
)

// Parse reads one line. The record shares no memory with it.
func Parse(line []byte) (*Record, error) {
	if !bytes.Contains(line, []byte(Format)) {
		return nil, ErrForeign
	}
	var stored storedRecord
	// The version comes early, so it is known even if a later member has changed its shape.
	err := json.Unmarshal(line, &stored)
	if stored.Format == Format && stored.Version > Version {
		return nil, fmt.Errorf("%w: its format has version %d, and this build reads up to %d", ErrNewer, stored.Version, Version)
	}
	phase, phaseKnown := named(phaseNames, stored.Phase)
	verdict, verdictKnown := named(verdictNames, stored.Decision.Verdict)
	if err != nil || stored.Format != Format || stored.Version < 1 || !phaseKnown || !verdictKnown || stored.Admission == nil {
		return nil, ErrForeign
	}
	record := &Record{
		Time: stored.Time, Revision: stored.Revision, Phase: phase, Admission: admissions.FromRequest(stored.Admission),
		Rules: stored.Rules, Final: stored.Final, Redacted: stored.Redacted,
		Decision: &gavelv1.Decision{
			Id: stored.ID, Now: timestamppb.New(stored.Time), Verdict: verdict, Allowed: stored.Decision.Allowed,
			Findings: loadFindings(stored.Decision.Findings), JsonPatch: string(stored.Decision.Patch),
			Charges: unwrap(stored.Decision.Charges), Claims: unwrap(stored.Decision.Claims),
			AuditAnnotations: stored.Decision.AuditAnnotations,
		},
	}
	for _, fact := range stored.Facts {
		record.Facts = append(record.Facts, Fact{Fact: fact.answer(), Fields: fact.Fields, Redacted: fact.Redacted})
	}
	return record, nil
}

func (f *storedFact) answer() *gavelv1.Fact {
	if f.Unavailable.value != nil {
		return &gavelv1.Fact{Query: f.Query.value, Answer: &gavelv1.Fact_Unavailable{Unavailable: f.Unavailable.value}}
	}
	found := &gavelv1.Objects{ClusterScoped: f.ClusterScoped}
	for _, item := range f.Items {
		found.Items = append(found.Items, gavelv1.JSONObject(string(item)))
	}
	return &gavelv1.Fact{Query: f.Query.value, Answer: &gavelv1.Fact_Found{Found: found}}
}
