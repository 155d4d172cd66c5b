package decisionlog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// redaction is the work on one record.
type redaction struct {
	*record.Record
	object, oldObject *redact.Document
	patch             *patch
	// items has the documents of each fact.
	items    [][]*redact.Document
	redactor redact.Redactor
}

// redactRecord takes credentials, the values at the paths, and copies of both out of a record. It changes
// the admission and the decision in place, and replaces facts, which are shared.
func redactRecord(written *record.Record, paths []redact.Path) {
	if !needsRedaction(written, paths) {
		return
	}
	r := &redaction{Record: written, redactor: redact.Redactor{Paths: paths}}
	r.redactor.ScrubDocuments(r.open()...)
	r.redactor.ScrubEach(r.eachRuleText)
	r.close()
}

func needsRedaction(written *record.Record, paths []redact.Path) bool {
	admission, kind := written.Admission, redact.KindOf(written.Admission)
	for _, text := range []string{admissions.Text(admission.GetObject()), admissions.Text(admission.GetOldObject()), written.Decision.GetJsonPatch()} {
		if text != "" && redact.MayHold(text, kind, paths) {
			return true
		}
	}
	return slices.ContainsFunc(written.Facts, func(fact record.Fact) bool {
		return slices.ContainsFunc(fact.GetFound().GetItems(), func(item *gavelv1.Object) bool {
			return redact.MayHold(admissions.Text(item), kindAsked(fact), paths)
		})
	})
}

func kindAsked(fact record.Fact) string { return fact.GetQuery().GetObjects().GetKind().GetKind() }

// open blanks the values that are known by their place, and returns every object of the record.
func (r *redaction) open() []*redact.Document {
	open := func(object *gavelv1.Object, kind string) *redact.Document {
		return r.redactor.Open(admissions.Text(object), kind)
	}
	kind := redact.KindOf(r.Admission)
	r.object, r.oldObject = open(r.Admission.GetObject(), kind), open(r.Admission.GetOldObject(), kind)
	r.patch = openPatch(&r.redactor, r.Decision.GetJsonPatch(), r.object, kind)
	r.items = make([][]*redact.Document, len(r.Facts))
	for i, fact := range r.Facts {
		r.Facts[i].Fact = proto.CloneOf(fact.Fact)
		for _, item := range fact.GetFound().GetItems() {
			r.items[i] = append(r.items[i], open(item, kindAsked(fact)))
		}
	}
	return slices.Concat([]*redact.Document{r.object, r.oldObject}, r.patch.values, slices.Concat(r.items...))
}

// eachRuleText rewrites the texts that rules made out of what they saw.
func (r *redaction) eachRuleText(edit func(string) string) {
	changes := func(texts ...*string) (changed bool) {
		for _, text := range texts {
			edited := edit(*text)
			changed, *text = changed || edited != *text, edited
		}
		return changed
	}
	for _, finding := range r.Decision.GetFindings() {
		r.mark(record.PartMessages, changes(&finding.Message, &finding.Field))
	}
	for _, claim := range r.Decision.GetClaims() {
		r.mark(record.PartMessages, changes(&claim.Value))
	}
	for key, value := range r.Decision.GetAuditAnnotations() {
		r.mark(record.PartMessages, changes(&value))
		r.Decision.AuditAnnotations[key] = value
	}
	for _, value := range r.patch.values {
		value.EachText(edit)
	}
	for i := range r.Facts {
		if fact := &r.Facts[i]; changes(computedTexts(fact.Fact)...) {
			fact.Redacted = true
		}
	}
}

// computedTexts are the parts of a fact, besides its objects, that may derive from a redacted value.
func computedTexts(fact *gavelv1.Fact) (texts []*string) {
	if unavailable := fact.GetUnavailable(); unavailable != nil {
		texts = append(texts, &unavailable.Detail)
	}
	if access := fact.GetQuery().GetAccess(); access != nil {
		spec := &gavelv1.Object_Json{Json: admissions.Text(access)}
		access.Form, texts = spec, append(texts, &spec.Json)
	}
	switch filter := fact.GetQuery().GetObjects().GetFilter().(type) {
	case *gavelv1.ObjectQuery_Name:
		// The name of an object that exists is no secret.
		if len(fact.GetFound().GetItems()) == 0 {
			texts = append(texts, &filter.Name)
		}
	case *gavelv1.ObjectQuery_LabelSelector:
		texts = append(texts, &filter.LabelSelector)
	case *gavelv1.ObjectQuery_Having:
		for i := range filter.Having.GetValues() {
			texts = append(texts, &filter.Having.Values[i])
		}
	}
	return texts
}

// close writes back what changed. The rest keeps its bytes.
func (r *redaction) close() {
	if r.mark(record.PartObject, r.object.Changed) {
		r.Admission.Object = gavelv1.JSONObject(r.object.JSON())
	}
	if r.mark(record.PartOldObject, r.oldObject.Changed) {
		r.Admission.OldObject = gavelv1.JSONObject(r.oldObject.JSON())
	}
	r.mark(record.PartLabels, r.object.LostLabels() || r.oldObject.LostLabels())
	if r.mark(record.PartPatch, r.patch.changed()) {
		r.Decision.JsonPatch = r.patch.text()
	}
	for i, items := range r.items {
		fact := &r.Facts[i]
		for j, item := range items {
			if item.Changed {
				fact.Redacted, fact.GetFound().Items[j] = true, gavelv1.JSONObject(item.JSON())
			}
		}
		r.mark(record.PartFacts, fact.Redacted)
	}
	slices.Sort(r.Redacted)
}

func (r *redaction) mark(part record.Part, changed bool) bool {
	if changed && !r.Lost(part) {
		r.Redacted = append(r.Redacted, part)
	}
	return changed
}
