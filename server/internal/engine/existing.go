package engine

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

// findingKey is equal for the same finding in two objects.
type findingKey struct{ code, field, message string }

func keyOf(finding *rules.Finding) findingKey {
	return findingKey{finding.Code, finding.Field, finding.Message}
}

func (w *write) keysOf(outcome evaluation) map[findingKey]bool {
	keys := map[findingKey]bool{}
	for _, finding := range w.entry.ownFindings(&outcome) {
		keys[keyOf(&finding)] = true
	}
	return keys
}

// ownFindings has the rule's error too, since an object that always causes one could otherwise never
// lose its finalizers. A fact that is unavailable is not the object's doing, and is left out.
func (e *Entry) ownFindings(outcome *evaluation) []rules.Finding {
	if outcome.err == nil {
		return outcome.Findings
	}
	return append(slices.Clip(outcome.Findings), e.failure(outcome.err))
}

// excuseExisting excuses the violations that an update merely carries along.
func (w *write) excuseExisting(ctx context.Context) {
	existing := w.carriedOver(ctx, w.open())
	for _, exception := range w.entry.exceptions {
		covered := func(v *violation) bool { return exception.covers(v.Code) }
		if !slices.ContainsFunc(existing, covered) {
			continue
		}
		// What got in under an exception, even one that has expired, is no older than the rule.
		if leaves, err := w.leavesScope(ctx, exception); leaves || err != nil {
			w.markUndecided(existing, exception, fmt.Errorf("exception %q could not be matched: %w", exception.Name, err))
			existing = slices.DeleteFunc(existing, covered)
		}
		left, err := w.containersLeaving(ctx, exception)
		w.markUndecided(existing, exception, fmt.Errorf("exception %q could not be matched: %w", exception.Name, err))
		existing = slices.DeleteFunc(existing, func(v *violation) bool {
			at, inContainer := w.containerAt(v.Field)
			return covered(v) && inContainer && slices.Contains(left, at)
		})
	}
	for _, v := range existing {
		v.excuseAsExisting()
	}
}

func (w *write) leavesScope(ctx context.Context, exception *Exception) (bool, error) {
	matcher, old := exception.Filter.Matcher, w.request.OldObject
	onlyLabels := exception.Filter.Conditions.Match == nil
	sameLabels := w.request.Object.SameAt(old, "metadata", "labels") && w.kind.Pod(root(old)).Get("metadata", "labels").Equal(w.kind.Pod(root(w.request.Object)).Get("metadata", "labels"))
	if onlyLabels && (sameLabels || matcher.ObjectSelector == nil && !w.request.IsNamespace()) ||
		exception.Images != nil && len(w.containersOf(old, exception)) == 0 {
		return false, nil
	}
	if was, err := w.coversStored(ctx, exception, w.kind, asCreate(w.request, old)); !was {
		return false, err
	}
	is, err := w.coversStored(ctx, exception, w.kind, asCreate(w.request, w.request.Object))
	return !is, err
}

// containersLeaving lists the containers that an exception's images covered, and that now have another image.
func (w *write) containersLeaving(ctx context.Context, exception *Exception) ([]container, error) {
	if exception.Images == nil {
		return nil, nil
	}
	old, spec := w.request.OldObject, w.kind.Pod(root(w.request.Object)).Member("spec")
	left := slices.DeleteFunc(w.containersOf(old, exception), func(at container) bool {
		now := spec.Member(at.list).At(at.index)
		return !now.IsSet() || exception.Images.MatchString(now.Member("image").Text())
	})
	if len(left) == 0 {
		return nil, nil
	}
	was, err := w.coversStored(ctx, exception, w.kind, asCreate(w.request, old))
	if !was && err == nil {
		return nil, nil
	}
	return left, err
}

// carriedOver keeps the violations that the old object has too, and whose cause the update leaves alone.
func (w *write) carriedOver(ctx context.Context, violations []*violation) []*violation {
	if w.request.Operation != admissionv1.Update || len(violations) == 0 {
		return nil
	}
	if w.before == nil {
		w.before = w.keysOf(w.run.evaluate(ctx, w.entry, w.request.WithObject(w.request.OldObject), w.call))
	}
	var onCreate map[findingKey]bool
	return slices.DeleteFunc(slices.Clone(violations), func(v *violation) bool {
		switch {
		case !w.before[keyOf(&v.Finding)]:
			return true
		case w.isUnchanged(v):
			return false
		case !w.leavesAloneWhatIsRead(v):
			return true
		case onCreate == nil:
			onCreate = w.keysOf(w.run.evaluate(ctx, w.entry, asCreate(w.request, w.request.OldObject), w.call))
		}
		// Otherwise the rule is about updating, not about what the object holds.
		return !onCreate[keyOf(&v.Finding)]
	})
}

func (w *write) isUnchanged(v *violation) bool {
	if onlyAdvancesDeletion(w.request) {
		return true
	}
	if v.DependsOnWrite && !w.run.isByController() {
		return sameButForFinalizers(w.request)
	}
	// A check that could not run may depend on more than its field.
	if !v.Failed && w.entry.Rule.Unchanged != nil {
		return w.entry.Rule.Unchanged(w.request, v.Finding)
	}
	path, err := fieldpath.Parse(v.Field)
	if v.Failed || err != nil || slices.Contains(path, fieldpath.Wildcard) {
		return sameButForFinalizers(w.request)
	}
	return path.Get(root(w.request.Object)).Equal(path.Get(root(w.request.OldObject)))
}

func (w *write) leavesAloneWhatIsRead(v *violation) bool {
	object, old := root(w.request.Object), root(w.request.OldObject)
	// A condition on the user may be what the rule is about, and so may cluster state, as in a freeze.
	if len(v.DependsOn) == 0 || w.entry.Filter.Conditions.ReadsUser && !w.run.isByController() ||
		w.entry.readsObjects && (!sameExcept(object, old, "metadata", "spec", "status") || !sameExcept(object.Member("spec"), old.Member("spec"), "replicas")) {
		return false
	}
	return !slices.ContainsFunc(v.DependsOn, func(field string) bool {
		path, err := fieldpath.Parse(field)
		if wildcard := slices.Index(path, fieldpath.Wildcard); wildcard >= 0 {
			path = path[:wildcard]
		}
		return err != nil || !path.Get(object).Equal(path.Get(old))
	})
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

// onlyAdvancesDeletion reports whether the request updates an object that is being deleted, and only
// in its status or its finalizers. A Namespace has some of those in its spec.
func onlyAdvancesDeletion(request *rules.Request) bool {
	if request.Operation != admissionv1.Update || request.OldObject.Text("metadata", "deletionTimestamp") == "" {
		return false
	}
	object, old := root(request.Object), root(request.OldObject)
	return sameExcept(object, old, "metadata", "spec", "status") &&
		sameExcept(object.Member("metadata"), old.Member("metadata"), "finalizers", "managedFields", "resourceVersion") &&
		(request.Object.SameAt(request.OldObject, "spec") || request.IsNamespace() && sameExcept(object.Member("spec"), old.Member("spec"), "finalizers"))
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
