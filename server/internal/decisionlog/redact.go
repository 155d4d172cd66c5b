package decisionlog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// redaction is the work on one record.
type redaction struct {
	*record.Record
	object, oldObject *document
	patch             *patch
	// items has the documents of each fact.
	items     [][]*document
	documents []*document
	taken     harvest
}

// redact takes credentials, the values at the paths, and copies of both out of a record. It changes
// the admission and the decision in place, and replaces facts, which are shared.
func redact(written *record.Record, paths []Path) {
	if !needsRedaction(written, paths) {
		return
	}
	r := &redaction{Record: written}
	r.blank(paths)

	inObjects := func(edit func(string) string) {
		for _, opened := range r.documents {
			opened.eachText(edit)
		}
	}
	scrub(&r.taken.credentials, inObjects)
	scrub(&r.taken.all, r.eachRuleText)
	r.close()
}

func needsRedaction(written *record.Record, paths []Path) bool {
	admission, kind := written.Admission, kindOf(written.Admission)
	for _, text := range []string{record.Text(admission.GetObject()), record.Text(admission.GetOldObject()), written.Decision.GetJsonPatch()} {
		if text != "" && mayHoldRedacted(text, kind, paths) {
			return true
		}
	}
	return slices.ContainsFunc(written.Facts, func(fact record.Fact) bool {
		return slices.ContainsFunc(fact.GetFound().GetItems(), func(item *gavelv1.Object) bool {
			return mayHoldRedacted(record.Text(item), kindAsked(fact), paths)
		})
	})
}

func kindOf(admission *gavelv1.Admission) string {
	if target := admission.GetTarget(); target.GetResource() == "secrets" && target.GetGroup() == "" {
		return "Secret"
	}
	return admission.GetTarget().GetKind().GetKind()
}

func kindAsked(fact record.Fact) string { return fact.GetQuery().GetObjects().GetKind().GetKind() }

// blank opens every object, and replaces the values that it knows by their place.
func (r *redaction) blank(paths []Path) {
	blank := func(opened *document, kind string) *document {
		opened.blank(&r.taken)
		opened.blankLastApplied(kind, paths, &r.taken)
		r.documents = append(r.documents, opened)
		return opened
	}
	open := func(object *gavelv1.Object, kind string) *document {
		return blank(openDocument(record.Text(object), kind, paths), kind)
	}
	kind := kindOf(r.Admission)
	r.object, r.oldObject = open(r.Admission.GetObject(), kind), open(r.Admission.GetOldObject(), kind)
	r.patch = openPatch(r.Decision.GetJsonPatch(), r.object)
	for _, value := range r.patch.values {
		blank(value, kind)
	}
	r.items = make([][]*document, len(r.Facts))
	for i, fact := range r.Facts {
		r.Facts[i].Fact = proto.CloneOf(fact.Fact)
		for _, item := range fact.GetFound().GetItems() {
			r.items[i] = append(r.items[i], open(item, kindAsked(fact)))
		}
	}
}

// scrub goes over the texts twice: to learn which runs of the values they have, and to take those out.
func scrub(values *hidden, eachText func(edit func(string) string)) {
	if len(values.spellings) == 0 {
		return
	}
	var texts []string
	eachText(func(text string) string {
		texts = append(texts, text)
		return text
	})
	if len(texts) > 0 {
		eachText(values.scrubberFor(texts).scrub)
	}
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
		value.eachText(edit)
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
		spec := &gavelv1.Object_Json{Json: record.Text(access)}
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
	if r.mark(record.PartObject, r.object.changed) {
		r.Admission.Object = r.object.object()
	}
	if r.mark(record.PartOldObject, r.oldObject.changed) {
		r.Admission.OldObject = r.oldObject.object()
	}
	r.mark(record.PartLabels, r.object.lostLabels() || r.oldObject.lostLabels())
	if r.mark(record.PartPatch, r.patch.changed()) {
		r.Decision.JsonPatch = r.patch.text()
	}
	for i, items := range r.items {
		fact := &r.Facts[i]
		for j, item := range items {
			if item.changed {
				fact.Redacted, fact.GetFound().Items[j] = true, item.object()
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
