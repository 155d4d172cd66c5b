package engine

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// maxOwners is how far up a chain of owners the engine goes. A Knative Service is the fifth owner of its pods.
const maxOwners = 5

var revisionKind = appsv1.SchemeGroupVersion.WithKind("ControllerRevision")

// owner is a link in the chain of controllers above an object.
type owner struct {
	kind   workload.Kind
	object *rules.Object
}

func (o owner) String() string { return fmt.Sprintf("%s %q", o.kind.Kind, o.object.Name()) }

// goneError is an owner reference that leads to no stored object.
type goneError string

func (e goneError) Error() string { return string(e) }

func (r *run) isByController() bool {
	return slices.Contains(r.engine.controllers, r.request.User.Username)
}

// controllerOf returns the owner reference that has controller set, or an absent value.
func controllerOf(object *rules.Object) rules.Value {
	for _, reference := range object.Get("metadata", "ownerReferences").Items() {
		if controls, _ := reference.Get("controller").Bool(); controls {
			return reference
		}
	}
	return rules.Value{}
}

// link returns the request's object for level 0, and above that an owner that has been read.
func (w *write) link(level int) owner {
	if level == 0 {
		return owner{w.kind, w.request.Object}
	}
	return w.owners[level-1]
}

// referenceTo returns the controller that the link below a level names. An update that orphans
// an object is the last write that its owner answers for.
func (w *write) referenceTo(level int) rules.Value {
	reference := controllerOf(w.link(level - 1).object)
	if level == 1 && !reference.IsSet() {
		return controllerOf(w.request.OldObject)
	}
	return reference
}

// ownerKind returns the kind that the link below a level names as its controller, if that is a workload.
func (w *write) ownerKind(level int) (workload.Kind, bool) {
	reference := w.referenceTo(level)
	return w.entry.workloads.ByKind(schema.FromAPIVersionAndKind(reference.Get("apiVersion").Text(), reference.Get("kind").Text()).GroupKind())
}

// readOwner adds the owner at a level. Anyone can write an owner reference, so it believes only what is stored.
func (w *write) readOwner(level int, kind workload.Kind) error {
	if level <= len(w.owners) {
		return nil
	}
	below := w.link(level - 1)
	reference := w.referenceTo(level)
	name, uid := reference.Get("name").Text(), reference.Get("uid").Text()
	isReferred := func(link owner) bool { return link.kind.Is(kind) && link.object.Name() == name }
	switch child, _ := kind.Child(); {
	case isReferred(w.link(0)) || slices.ContainsFunc(w.owners, isReferred):
		return fmt.Errorf("the chain of owners loops at %s %q", kind.Kind, name)
	case level > maxOwners:
		return fmt.Errorf("the chain of owners is too deep: it has more than %d", maxOwners)
	case !kind.IsCustom() && !child.Is(below.kind):
		return fmt.Errorf("%s names %s %q as its owner, but that makes no %s", below, kind.Kind, name, below.kind.Kind)
	}
	if i := slices.IndexFunc(w.run.unstored, isReferred); i >= 0 {
		w.owners = append(w.owners, w.run.unstored[i])
		return nil
	}
	object, err := w.read(rules.Query{Kind: kind.GroupVersionKind, Name: name})
	switch {
	case err != nil:
		return err
	case object == nil:
		return goneError(fmt.Sprintf("its owner %s %q does not exist", kind.Kind, name))
	case uid == "" || object.Text("metadata", "uid") != uid:
		return goneError(fmt.Sprintf("its owner %s %q has another uid than the owner reference", kind.Kind, name))
	}
	w.owners = append(w.owners, owner{kind, object})
	return nil
}

// read gets one object of the request's namespace, under the engine's own declarations and not the rule's.
func (w *write) read(query rules.Query) (*rules.Object, error) {
	facts := w.run.facts
	declared := facts.declared
	defer func() { facts.declared, facts.err = declared, nil }()
	if facts.declared = w.entry.ownerReads; query.Fresh || w.entry.ownersUncached {
		return w.request.GetFresh(query.Kind, w.request.Namespace, query.Name)
	}
	return w.request.Get(query.Kind, w.request.Namespace, query.Name)
}

// planOwners works out which kinds of owner each exception, and allowPods, can make it worth reading.
func (e *Entry) planOwners() {
	if e.ownerKinds = nil; len(e.exceptions) == 0 && !e.AllowPods {
		return
	}
	e.ownerKinds = map[*Exception]sets.Set[schema.GroupKind]{}
	for _, exception := range e.exceptions {
		filter := exception.storedFilter()
		// One that covers every kind and object alike covers the pods without their owners.
		if filter == nil || exception.Filter.Conditions.Match == nil && filter.Matcher.Fingerprint() == new(match.Matcher).Fingerprint() {
			continue
		}
		covered := match.Intersect(filter.Matcher, &match.Matcher{})
		throughPods := exception.Filter.Conditions.ReadsUser && filter.Matcher.ObjectSelector != nil && coversWrites(covered, workload.Pod)
		e.ownerKinds[exception] = e.kindsBelow(func(kind workload.Kind) bool { return throughPods || coversWrites(covered, kind) })
	}
	if e.AllowPods && !e.readsUser() {
		e.ownerKinds[nil] = e.kindsBelow(func(kind workload.Kind) bool { return coversWrites(e.resources, kind) })
	}
	for _, kind := range e.workloads {
		for _, kinds := range e.ownerKinds {
			if !kinds.Has(kind.GroupKind()) {
				continue
			}
			fields := slices.Compact(append([]string{"metadata", "spec"}, kind.Template[:min(1, len(kind.Template))]...))
			e.ownerReads = append(e.ownerReads, wire.ReadTo(rules.Read{Kind: kind.GroupVersionKind, Fields: fields}))
			if kind.Is(workload.StatefulSet) {
				// Few pods are made from an older revision, so these are not worth a cache.
				e.ownerReads = append(e.ownerReads, wire.ReadTo(rules.Read{Kind: revisionKind, Fresh: true, Fields: []string{"metadata.ownerReferences", "data"}}))
			}
			break
		}
	}
}

// kindsBelow lists the kinds that are chosen, or are made from one that is, and that make something that the entry judges.
func (e *Entry) kindsBelow(chosen func(workload.Kind) bool) sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	judged := func(kind workload.Kind) bool { return coversWrites(e.resources, kind) }
	for _, top := range e.workloads {
		if !chosen(top) {
			continue
		}
		for _, kind := range append(e.madeFrom(top), top) {
			if slices.ContainsFunc(e.madeFrom(kind), judged) {
				kinds.Insert(kind.GroupKind())
			}
		}
	}
	return kinds
}

// madeFrom lists all that can be made from a kind. A custom kind's controller may make any workload.
func (e *Entry) madeFrom(kind workload.Kind) (made workload.Kinds) {
	if kind.IsCustom() {
		return slices.Clone(e.workloads)
	}
	for child, makes := kind.Child(); makes; child, makes = child.Child() {
		made = append(made, child)
	}
	return made
}

func coversWrites(resources []registrationv1.RuleWithOperations, kind workload.Kind) bool {
	return slices.ContainsFunc(resources, func(rule registrationv1.RuleWithOperations) bool {
		return resourcerule.Has(rule.APIGroups, kind.Group) && resourcerule.HasResource(rule.Resources, kind.Resource, "") &&
			(resourcerule.Has(rule.Operations, registrationv1.Create) || resourcerule.Has(rule.Operations, registrationv1.Update))
	})
}
