package engine

import (
	"context"
	"slices"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// keepContainers leaves as they are stored the containers that the update does not touch. Their pods are
// mutated when they are made. Where those would then come out otherwise, or half a change could be
// invalid, such as a mount without its volume, the template gets the whole edit.
func (r *run) keepContainers(ctx context.Context, entry *Entry, kind workload.Kind, edited *rules.Object) (*rules.Object, error) {
	if r.update.wholeTemplate {
		return edited, nil
	}
	specOf := func(object *rules.Object) jsondoc.Value { return kind.Pod(root(object)).Member("spec") }
	draft := jsondoc.NewDraft(root(edited))
	for _, list := range containerLists {
		written, stored, narrow := byName(specOf(r.request.Object).Member(list)), byName(specOf(r.request.OldObject).Member(list)), byName(specOf(r.update.narrow).Member(list))
		for i, container := range specOf(edited).Member(list).Children() {
			if name := container.Member("name").Text(); stored[name].IsSet() && stored[name].Equal(narrow[name]) {
				holdBack(draft.Get(kind.Template...).Get("spec", list).Item(i), versions{written[name], stored[name], container})
			}
		}
	}
	kept, err := with(edited, draft)
	if err != nil || kept == edited {
		return kept, err
	}
	onlyAdds := !slices.ContainsFunc(jsonpatch.Diff(specOf(r.request.Object).Member("volumes"), specOf(edited).Member("volumes")),
		func(change jsonpatch.Operation) bool { return change.Op != "add" })
	if !onlyAdds || !r.podsMakeUpFor(ctx, entry, kind, kept, edited) {
		return edited, nil
	}
	r.update.keptContainers = true
	return kept, nil
}

// podsMakeUpFor reports whether the entry, run on a pod of the kept template, gives a pod of the edited one.
func (r *run) podsMakeUpFor(ctx context.Context, entry *Entry, kind workload.Kind, kept, edited *rules.Object) bool {
	w := &write{request: r.request}
	pod, _ := w.podOf(kind, kept)
	wanted, _ := w.podOf(kind, edited)
	if pod == nil || wanted == nil {
		return false
	}
	pod.User = controllerUser(kind.Controller(r.engine.controllers))
	mutated, _ := r.engine.newRun(pod, r.facts).tryEdit(ctx, entry, pod.Object)
	return mutated != nil && mutated.SameAt(wanted.Object, "spec")
}

// isRefusedAsKept reports whether validation would deny what the pass has made. The containers that it kept may be why:
// a rule that they break also meets the ReplicaSet, which is never mutated.
func (r *run) isRefusedAsKept(ctx context.Context, candidates []*Entry) bool {
	if !r.update.keptContainers || len(r.facts.needs) > 0 || r.denied() {
		return false
	}
	trial := r.engine.newRun(r.request, r.facts)
	for _, entry := range candidates {
		if entry.runsIn(gavelv1.Phase_PHASE_VALIDATE) && entry.Rule.Meter == nil && ctx.Err() == nil {
			trial.judge(ctx, entry, gavelv1.Phase_PHASE_VALIDATE)
		}
	}
	return len(r.facts.needs) == 0 && trial.denied()
}

// dropOrphanedMounts takes back a mutation's mounts of a volume that a stored pod lacks, and cannot be given.
func dropOrphanedMounts(spec *jsondoc.Draft, written, stored jsondoc.Value) {
	volumes, storedVolumes := byName(written.Member("volumes")), byName(stored.Member("volumes"))
	for _, list := range containerLists {
		own := byName(written.Member(list))
		for i, container := range spec.Base().Member(list).Children() {
			for _, key := range []string{"volumeMounts", "volumeDevices"} {
				mounts, ownMounts := container.Member(key), own[container.Member("name").Text()].Member(key)
				if mounts.Shares(ownMounts) {
					continue
				}
				draft, asked := spec.Member(list).Item(i).Member(key), byName(ownMounts)
				for j := mounts.Len() - 1; j >= 0 && mounts.Kind() == jsondoc.Array; j-- {
					if name := mounts.At(j).Member("name").Text(); !volumes[name].IsSet() && !storedVolumes[name].IsSet() && !asked[name].IsSet() {
						if draft.Delete(j); draft.Len() == 0 {
							draft.Set(ownMounts)
						}
					}
				}
			}
		}
	}
}

func byName(items jsondoc.Value) map[string]jsondoc.Value {
	named := make(map[string]jsondoc.Value, items.Len())
	for _, item := range items.Children() {
		named[item.Member("name").Text()] = item
	}
	return named
}
