package engine

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// An update is first mutated only where it differs from the stored object. An unchanged manifest then comes out
// as it is stored, whatever rules have come since. If the result shows a real change, and a rule had more to do,
// the mutations run again from the start, and the changed template or object gets all of them.

// update is the state of those two passes.
type update struct {
	// heldBack are the entries that had more to do in the first.
	heldBack []*Entry
	// narrow is the result of the first, once the second has begun.
	narrow *rules.Object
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
	written, stored, draft := root(r.request.Object), root(r.request.OldObject), jsondoc.NewDraft(root(edited))
	if r.update.narrow == nil || !isRealChange(entry, r.request, r.update.narrow) {
		holdBack(draft, written, stored)
		kept, err := with(edited, draft)
		if kept != edited {
			r.update.heldBack = append(r.update.heldBack, entry)
		}
		return kept, err
	}
	kind := entry.workloadOf(r.request)
	switch {
	case kind.Kind == "":
		return edited, nil
	case entry.Rule.Mutates == rules.PodTemplate:
		return r.keepContainers(ctx, entry, kind, edited)
	case kind.SameTemplate(root(edited), written):
		return edited, nil
	case !hasFixedPods(kind):
		if !kind.SameTemplate(root(r.update.narrow), stored) {
			return edited, nil
		}
		// Unless the stored template would get the change too, the writer asked for it, as with an annotation that the rule reads.
		if unasked, _ := r.tryEdit(ctx, entry, r.request.OldObject); unasked == nil || kind.SameTemplate(root(unasked), stored) {
			return edited, nil
		}
	}
	path := kind.Template
	if len(path) == 0 {
		path = []string{"spec"}
	}
	if template := draft.Get(path...); template != nil {
		holdBack(template, written.Get(path...), stored.Get(path...))
	}
	return with(edited, draft)
}

// keepContainers leaves as they are stored the containers that the update does not touch. Their pods are
// mutated when they are made. Where those would then come out otherwise, or half a change could be
// invalid, such as a mount without its volume, the template gets the whole edit.
func (r *run) keepContainers(ctx context.Context, entry *Entry, kind workload.Kind, edited *rules.Object) (*rules.Object, error) {
	specOf := func(object *rules.Object) jsondoc.Value { return kind.Pod(root(object)).Member("spec") }
	draft := jsondoc.NewDraft(root(edited))
	for _, list := range containerLists {
		written, stored, narrow := byName(specOf(r.request.Object).Member(list)), byName(specOf(r.request.OldObject).Member(list)), byName(specOf(r.update.narrow).Member(list))
		for i, container := range specOf(edited).Member(list).Children() {
			if name := container.Member("name").Text(); stored[name].IsSet() && stored[name].Equal(narrow[name]) {
				holdBack(draft.Get(kind.Template...).Get("spec", list).Item(i), written[name], stored[name])
			}
		}
	}
	kept, err := with(edited, draft)
	if err != nil || kept == edited {
		return kept, err
	}
	onlyAdds := !slices.ContainsFunc(jsonpatch.Diff(specOf(r.request.Object).Member("volumes"), specOf(edited).Member("volumes")),
		func(change jsonpatch.Operation) bool { return change.Op != "add" })
	if !onlyAdds {
		return edited, nil
	}
	if inPods, _ := r.tryEdit(ctx, entry, kept); !edited.SameAt(inPods) {
		return edited, nil
	}
	return kept, nil
}

func byName(containers jsondoc.Value) map[string]jsondoc.Value {
	named := make(map[string]jsondoc.Value, containers.Len())
	for _, container := range containers.Children() {
		named[container.Member("name").Text()] = container
	}
	return named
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
