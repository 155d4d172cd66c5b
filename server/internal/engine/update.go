package engine

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// An update is first mutated only where it differs from the stored object. An unchanged manifest then comes out
// as it is stored, whatever rules have come since. If the result shows a real change, and a rule had more to do,
// the mutations run again from the start, and a changed template gets all of them.

// update is the state of those two passes.
type update struct {
	// heldBack are the entries that had more to do in the first.
	heldBack []*Entry
	// narrow is the result of the first, once the second has begun.
	narrow *rules.Object
	// keptContainers says that the second left some as stored. If validation then denies, a third sets wholeTemplate.
	keptContainers, wholeTemplate bool
}

func (e *Entry) keepsStored(request *rules.Request) bool {
	return request.Operation == admissionv1.Update && request.OldObject != nil &&
		(e.Rule.Mutates == rules.PodTemplate || e.Rule.Mutates == rules.WholeObject && e.AllowExisting)
}

// hasFixedPods is true where an API server refuses nearly every change to the pod spec.
func hasFixedPods(kind workload.Kind) bool { return kind.Is(workload.Pod) || kind.Is(workload.Job) }

// isRealChange reports whether the first pass left the part that an entry mutates different from the stored one.
func isRealChange(entry *Entry, request *rules.Request, narrow *rules.Object) bool {
	object, old := root(narrow), root(request.OldObject)
	if entry.Rule.Mutates == rules.PodTemplate {
		kind := entry.workloadOf(request)
		return !hasFixedPods(kind) && !kind.SameTemplate(object, old)
	}
	return !sameExcept(object, old, "metadata", "status") ||
		request.Target.Subresource != "" && !object.Member("status").Equal(old.Member("status")) ||
		!sameExcept(object.Member("metadata"), old.Member("metadata"), "managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")
}

func (r *run) needsSecondPass() bool {
	return len(r.facts.needs) == 0 && !r.denied() &&
		slices.ContainsFunc(r.update.heldBack, func(entry *Entry) bool { return isRealChange(entry, r.request, r.request.Object) })
}

// keepStored returns the part of an entry's edit that an update gets.
func (r *run) keepStored(ctx context.Context, entry *Entry, edited *rules.Object) (*rules.Object, error) {
	kind := entry.workloadOf(r.request)
	isSecond := r.update.narrow != nil && isRealChange(entry, r.request, r.update.narrow)
	if isSecond && entry.Rule.Mutates == rules.PodTemplate {
		return r.keepContainers(ctx, entry, kind, edited)
	}
	// What the writer's change makes a rule do elsewhere counts as a part of that change, where that can be stored.
	strict, draft := versions{root(r.request.Object), root(r.request.OldObject), root(edited)}, jsondoc.NewDraft(root(edited))
	lenient := strict
	if isSecond || kind.Is(workload.Pod) {
		lenient.unasked = root(r.editStored(ctx, entry))
	}
	for _, key := range keysOf(root(edited), strict.written) {
		part := lenient.member(key)
		switch {
		case key == "metadata" && isSecond:
			continue // Labels and annotations can always change, and a rule may stamp each write.
		case key == "spec" && kind.Is(workload.Pod) && r.request.Target.Subresource != "resize":
			part = strict.member(key)
		}
		holdBack(draft.Member(key), part)
	}
	if template := draft.Get(kind.Template...); isSecond && len(kind.Template) > 0 && template != nil {
		if hasFixedPods(kind) {
			template.Set(root(edited).Get(kind.Template...))
			holdBack(template, strict.member(kind.Template...))
		} else if !kind.SameTemplate(root(r.update.narrow), strict.stored) {
			template.Set(root(edited).Get(kind.Template...))
		}
	}
	kept, err := with(edited, draft)
	if err != nil || kept == edited {
		return kept, err
	}
	if r.update.narrow == nil {
		r.update.heldBack = append(r.update.heldBack, entry)
	}
	if draft = jsondoc.NewDraft(root(kept)); kind.Is(workload.Pod) && root(kept).Member("spec").Kind() == jsondoc.Object {
		dropOrphanedMounts(draft.Member("spec"), strict.written.Member("spec"), strict.stored.Member("spec"))
	}
	return with(kept, draft)
}

// editStored returns what the entry would make of the stored object, or nil if it fails.
func (r *run) editStored(ctx context.Context, entry *Entry) *rules.Object {
	stored := r.request.OldObject
	edited, outcome := r.tryEdit(ctx, entry, stored)
	// A rule on pod specs passes over an update that changes nothing.
	if entry.Rule.Mutates == rules.PodTemplate && outcome.Skipped != "" {
		edited, _ = r.engine.newRun(asCreate(r.request, stored), r.facts).tryEdit(ctx, entry, stored)
	}
	return edited
}

// excuseOldFailure lets a Pod or a Job be updated although a mutation fails on it, as it does on the stored one.
// Its spec cannot be mended.
func (w *write) excuseOldFailure(ctx context.Context) {
	if !w.entry.AllowExisting || !w.entry.keepsStored(w.request) || !hasFixedPods(w.kind) || len(w.open()) == 0 {
		return
	}
	before := w.keysOf(w.run.evaluate(ctx, w.entry, asCreate(w.request, w.request.OldObject), w.call))
	for _, v := range w.open() {
		if before[keyOf(&v.Finding)] {
			v.excuseAsExisting()
		}
	}
}

func with(object *rules.Object, draft *jsondoc.Draft) (*rules.Object, error) {
	edited, err := (*jsondoc.Document)(object).With(draft)
	return (*rules.Object)(edited), err
}
