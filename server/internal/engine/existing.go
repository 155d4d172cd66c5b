package engine

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

type findingKey struct{ code, field, message string }

// excuseExisting excuses the violations that an update merely carries along.
// The findings are those that were made from the outcome.
func (r *run) excuseExisting(ctx context.Context, entry *Entry, outcome *evaluation, findings []*gavelv1.Finding) {
	violations := entry.ownFindings(outcome)
	if r.request.Operation != admissionv1.Update || len(violations) == 0 {
		return
	}
	before := r.evaluate(ctx, entry, r.request.WithObject(r.request.OldObject), entry.Rule.Validate)
	existing := map[findingKey]bool{}
	for _, violation := range entry.ownFindings(&before) {
		existing[findingKey{violation.Code, violation.Field, violation.Message}] = true
	}
	unchanged := entry.Rule.Unchanged
	if unchanged == nil {
		unchanged = fieldUnchanged
	}
	for i, violation := range violations {
		if len(findings[i].GetActions()) == 0 || !existing[findingKey{violation.Code, violation.Field, violation.Message}] {
			continue
		}
		// A check that could not run says nothing of which values it depends on.
		if violation.Failed && sameButForFinalizers(r.request) || !violation.Failed && unchanged(r.request, violation) {
			findings[i].Actions, findings[i].Excuse = nil, gavelv1.Excuse_EXCUSE_EXISTING_VIOLATION
		}
	}
}

// ownFindings has the rule's error too, since an object that always causes one could otherwise never
// lose its finalizers. A fact that is unavailable is not the object's doing, and is left out.
func (e *Entry) ownFindings(outcome *evaluation) []rules.Finding {
	if outcome.err == nil {
		return outcome.Findings
	}
	return append(slices.Clip(outcome.Findings), e.failure(outcome.err))
}

func fieldUnchanged(request *rules.Request, finding rules.Finding) bool {
	path, err := fieldpath.Parse(finding.Field)
	if err != nil || slices.Contains(path, fieldpath.Wildcard) {
		return sameButForFinalizers(request)
	}
	return path.Get(root(request.Object)).Equal(path.Get(root(request.OldObject)))
}

type finalizersMemo struct{}

// sameButForFinalizers also overlooks the bookkeeping that the API server changes along with them.
func sameButForFinalizers(request *rules.Request) bool {
	return rules.Memo(request, finalizersMemo{}, func() bool {
		object, old := root(request.Object), root(request.OldObject)
		return sameExcept(object, old, "metadata") &&
			sameExcept(object.Member("metadata"), old.Member("metadata"), "finalizers", "managedFields", "resourceVersion")
	})
}

// onlyChangesFinalizers reports whether the request is an update of the finalizers and nothing else.
func onlyChangesFinalizers(request *rules.Request) bool {
	return request.Operation == admissionv1.Update &&
		!request.Object.SameAt(request.OldObject, "metadata", "finalizers") && sameButForFinalizers(request)
}

func sameExcept(a, b jsondoc.Value, ignored ...string) bool {
	for _, side := range []jsondoc.Value{a, b} {
		for _, member := range side.Children() {
			if key := member.Key(); !slices.Contains(ignored, key) && !a.Member(key).Equal(b.Member(key)) {
				return false
			}
		}
	}
	return true
}

func root(object *rules.Object) jsondoc.Value { return (*jsondoc.Document)(object).Root() }
