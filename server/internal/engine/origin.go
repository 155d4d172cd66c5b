package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// fromTemplate keeps the violations that come from the template of the owner at a level.
// They are known to come from those of the owners below it.
func (w *write) fromTemplate(ctx context.Context, level int, violations []*violation) ([]*violation, error) {
	link, below := w.link(level), w.link(level-1)
	judged := level == 1
	if level > 1 {
		var err error
		if judged, err = w.neededExcuse(ctx, below); err != nil {
			return nil, err
		}
		// An older ReplicaSet or Job has an older template, and the rule admitted it for this owner.
		if judged && strings.HasPrefix(below.object.Name(), link.object.Name()+"-") {
			return violations, nil
		}
	}
	// An update must be able to scale down what an older template made.
	traced := sets.New(w.carriedOver(ctx, violations)...)
	made, err := w.remake(level, link.object.Unstructured())
	if made != nil && !judged {
		// Anyone could have written the link below, so it must hold just what this owner does.
		var madeBelow *rules.Object
		if madeBelow, err = w.remake(level-1, below.object.Unstructured()); !made.SameAt(madeBelow, "spec") {
			made = nil
		}
	}
	if made != nil {
		err = w.trace(ctx, made, violations, traced)
	}
	if err == nil && len(traced) < len(violations) && link.kind.Is(workload.StatefulSet) {
		if made, err = w.remakeFromRevision(level); made != nil {
			err = w.trace(ctx, made, violations, traced)
		}
	}
	return slices.DeleteFunc(slices.Clone(violations), func(v *violation) bool { return !traced.Has(v) }), err
}

// trace adds the violations that the rule also finds in a made-up object.
func (w *write) trace(ctx context.Context, made *rules.Object, violations []*violation, traced sets.Set[*violation]) error {
	create := asCreate(w.request, made)
	outcome := w.run.invoke(ctx, w.entry, create, w.call)
	found := w.placedKeysOf(made, &outcome)
	for _, v := range violations {
		if found.Has(placedKey(w.request.Object, &v.Finding)) || v.remainder != nil && found.Has(placedKey(w.request.Object, v.remainder)) {
			traced.Insert(v)
		}
	}
	return outcome.factErr
}

func (w *write) placedKeysOf(object *rules.Object, outcome *evaluation) sets.Set[findingKey] {
	keys := sets.New[findingKey]()
	for _, finding := range w.entry.ownFindings(outcome) {
		keys.Insert(placedKey(object, &finding))
	}
	return keys
}

// placedKey goes by the names of a list's items and not their indexes, which an injected container shifts.
func placedKey(object *rules.Object, finding *rules.Finding) findingKey {
	if finding.Code == codeWouldMutate {
		return findingKey{code: codeWouldMutate}
	}
	path, _ := fieldpath.Parse(finding.Field)
	at := root(object)
	for i, step := range path {
		inList := at.Kind() == jsondoc.Array
		if at = (fieldpath.Path{step}).Get(at); inList {
			path[i] = cmp.Or(at.Member("name").Text(), step)
		}
	}
	return findingKey{finding.Code, cmp.Or(strings.Join(path, "\x00"), finding.Field), finding.Message}
}

// remake makes the request's object again, from nothing but the owner at a level. It keeps the names
// on the way, since a message may quote them.
func (w *write) remake(level int, object *unstructured.Unstructured) (*rules.Object, error) {
	for ; level > 0; level-- {
		child := w.link(level - 1)
		kind, instance := w.link(level).kind, workload.InstanceOf(root(child.object))
		// A class that the template does not name is none of its doing.
		named, _, _ := unstructured.NestedString(object.Object, slices.Concat(kind.Template, []string{"spec", "priorityClassName"})...)
		if instance.PriorityClass != nil && instance.PriorityClass.Name != named {
			instance.PriorityClass = nil
		}
		var err error
		if object, err = kind.Make(object, child.kind, instance); object == nil {
			return nil, err
		}
		object.SetName(child.object.Name())
		object.SetGenerateName(child.object.Text("metadata", "generateName"))
	}
	return toObject(object)
}

// remakeFromRevision is remake from the revision that a StatefulSet's pod names, as one below a partition does.
func (w *write) remakeFromRevision(level int) (*rules.Object, error) {
	set := w.link(level).object
	name := w.link(level-1).object.Text("metadata", "labels", appsv1.ControllerRevisionHashLabelKey)
	if slices.ContainsFunc(w.run.unstored, func(link owner) bool { return link.object == set }) {
		return nil, nil
	}
	revision, err := w.read(rules.Query{Kind: revisionKind, Name: name, Fresh: true})
	if revision == nil || controllerOf(revision).Get("uid").Text() != set.Text("metadata", "uid") {
		return nil, err
	}
	object := set.Unstructured()
	if err := unstructured.SetNestedField(object.Object, root(revision).Get("data", "spec", "template").Untyped(), "spec", "template"); err != nil {
		return nil, err
	}
	return w.remake(level, object)
}
