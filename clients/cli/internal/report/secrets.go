package report

import (
	"github.com/gavel-policy/gavel/clients/cli/internal/secrets"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// HideSecrets takes out the values of the judged object, if it is a Secret, and of the Secrets that
// rules may have read: those among the facts, and params, as JSON.
func (r *Result) HideSecrets(admission *gavelv1.Admission, facts []*gavelv1.Fact, params []string) {
	var values secrets.Values
	for _, secret := range params {
		values.Add(secret)
	}
	if secrets.IsSecret(r.APIVersion, r.Kind) {
		for _, text := range []string{admission.GetObject().GetJson(), admission.GetOldObject().GetJson(), string(r.Original), string(r.Object)} {
			values.Add(text)
		}
	}
	for _, fact := range facts {
		if kind := fact.GetQuery().GetObjects().GetKind(); secrets.IsSecret(kind.GetApiVersion(), kind.GetKind()) {
			for _, item := range fact.GetFound().GetItems() {
				values.Add(item.GetJson())
			}
		}
	}
	if values.Empty() {
		return
	}
	if r.Object != nil && secrets.IsSecret(r.APIVersion, r.Kind) {
		r.Original, r.Object = secrets.HidePair(r.Original, r.Object)
	}
	if r.Object != nil {
		r.Original, r.Object = values.HideCopies(r.Object, r.Original), values.HideCopies(r.Original, r.Object)
	}
	for i := range r.Findings {
		finding := &r.Findings[i]
		finding.Message = values.Hide(finding.Message)
		// An expression may yield a part of a value, which no search would find.
		for j := range finding.Evidence {
			finding.Evidence[j].Value = secrets.Placeholder
		}
	}
	for i := range r.Steps {
		r.Steps[i].Detail = values.Hide(r.Steps[i].Detail)
		for j, read := range r.Steps[i].Read {
			r.Steps[i].Read[j] = values.Hide(read)
		}
	}
}
