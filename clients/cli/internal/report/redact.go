package report

import (
	"cmp"

	"github.com/gavel-policy/gavel/internal/kube/redact"
)

// Redact takes credentials out of the result, with a Redactor for its request.
func (r *Result) Redact(redactor *redact.Redactor) {
	if r.Object != nil {
		r.Original, r.Object = redactor.Pair(r.Original, r.Object, r.Kind)
	}
	if !redactor.Found() {
		return
	}
	var texts []*string
	for i := range r.Findings {
		finding := &r.Findings[i]
		finding.plainField, finding.plainMessage = finding.Field, finding.Message
		texts = append(texts, &finding.Field, &finding.Message)
		// An expression may yield a part of a value too short for any search to find.
		for j := range finding.Evidence {
			finding.Evidence[j].Value = redact.Placeholder
		}
	}
	for i := range r.Steps {
		step := &r.Steps[i]
		texts = append(texts, &step.Detail)
		for j := range step.Read {
			texts = append(texts, &step.Read[j])
		}
		for j := range step.Exceptions {
			texts = append(texts, &step.Exceptions[j].Detail)
		}
	}
	redactor.Scrub(texts...)
}

// Unredacted returns the finding as its rule worded it, to compare and never to print. Redaction also takes
// ordinary words that a Secret happens to hold, which must not change what a test or a baseline matches.
func (f *Finding) Unredacted() *Finding {
	plain := *f
	plain.Field, plain.Message = cmp.Or(f.plainField, f.Field), cmp.Or(f.plainMessage, f.Message)
	return &plain
}
