// Package redact keeps credentials out of the decision log and of what commands print. It blanks them
// where objects store them, and then finds their copies in other objects and in what rules wrote.
package redact

import (
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Placeholder stands where a redacted value was.
const Placeholder = "[redacted]"

// Redactor remembers the values that it took out of one request's objects. The zero value redacts only credentials.
type Redactor struct {
	// Paths name values to redact besides credentials.
	Paths []Path
	// Copies of credentials are sought everywhere. Values redacted by flag are often as plain as
	// "true", so their copies are sought only in what rules wrote.
	credentials, all redactedValues
}

// For returns a Redactor that knows the credentials in all that rules were given. Params are JSON.
func For(admission *gavelv1.Admission, facts []*gavelv1.Fact, params []string) *Redactor {
	r := &Redactor{}
	r.learn(admissions.Text(admission.GetObject()), KindOf(admission))
	r.learn(admissions.Text(admission.GetOldObject()), KindOf(admission))
	for _, fact := range facts {
		for _, item := range fact.GetFound().GetItems() {
			r.learn(admissions.Text(item), fact.GetQuery().GetObjects().GetKind().GetKind())
		}
	}
	for _, param := range params {
		r.learn(param, "")
	}
	return r
}

func (r *Redactor) learn(text, kind string) {
	if MayHold(text, kind, r.Paths) {
		r.Open(text, kind)
	}
}

// Holds reports whether an object has a credential, of its own or in an object that it embeds. The kind may be empty.
func Holds(text, kind string) bool {
	r := &Redactor{}
	r.learn(text, kind)
	return r.Found()
}

// KindOf returns the kind of an admission's objects, or "" if its caller did not say.
func KindOf(admission *gavelv1.Admission) string {
	if target := admission.GetTarget(); target.GetResource() == "secrets" && target.GetGroup() == "" {
		return "Secret"
	}
	return admission.GetTarget().GetKind().GetKind()
}

// Found reports whether any value has been taken out.
func (r *Redactor) Found() bool { return len(r.all.spellings) > 0 }

// ScrubDocuments takes copies of credentials out of objects. Open all of a request's objects first.
func (r *Redactor) ScrubDocuments(documents ...*Document) {
	r.credentials.scrub(func(edit func(string) string) {
		for _, document := range documents {
			document.EachText(edit)
		}
	})
}

// ScrubEach takes copies of all redacted values out of the texts that eachText edits. It calls eachText twice.
func (r *Redactor) ScrubEach(eachText func(edit func(string) string)) { r.all.scrub(eachText) }

// Scrub is ScrubEach for texts that can be changed in place.
func (r *Redactor) Scrub(texts ...*string) {
	r.ScrubEach(func(edit func(string) string) {
		for _, text := range texts {
			*text = edit(*text)
		}
	})
}

// Pair redacts two versions of an object for a diff, in which it still shows which values differ.
func (r *Redactor) Pair(before, after []byte, kind string) (redactedBefore, redactedAfter []byte) {
	if !r.Found() && !MayHold(string(before), kind, r.Paths) && !MayHold(string(after), kind, r.Paths) {
		return before, after
	}
	old, current := r.Open(string(before), kind), r.Open(string(after), kind)
	r.ScrubDocuments(old, current)
	if current.Changed {
		markChanges(current.Tree, parse(string(before)), parse(string(after)))
		after = []byte(current.JSON())
	}
	if old.Changed {
		before = []byte(old.JSON())
	}
	return before, after
}

// markChanges edits redacted, which has the shape of after.
func markChanges(redacted, before, after map[string]any) {
	for key, member := range redacted {
		switch was := before[key].(type) {
		case map[string]any:
			members, _ := member.(map[string]any)
			is, _ := after[key].(map[string]any)
			markChanges(members, was, is)
		case string:
			if member == Placeholder && after[key] != was && after[key] != Placeholder {
				redacted[key] = "[redacted, changed]"
			}
		}
	}
}
