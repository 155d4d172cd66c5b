package engine

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

var containerLists = []string{"initContainers", "containers", "ephemeralContainers"}

// CompileImages turns globs into one expression. A * stands for any text, but within a registry's
// host or a tag not for a slash: *.example.com/app must not match evil.io/a.example.com/app.
func CompileImages(globs []string) *regexp.Regexp {
	if len(globs) == 0 {
		return nil
	}
	var alternatives []string
	for _, glob := range globs {
		host, _, hasPath := strings.Cut(glob, "/")
		name := strings.LastIndexByte(glob, '/') + 1
		var pattern strings.Builder
		for i, char := range glob {
			inHost, inTag := hasPath && i < len(host) && host != "*", i > name && strings.ContainsAny(glob[name:i], ":@")
			switch {
			case char == '*' && (inHost || inTag):
				pattern.WriteString("[^/]*")
			case char == '*':
				pattern.WriteString(".*")
			case char == '?':
				pattern.WriteString("[^/]")
			default:
				pattern.WriteString(regexp.QuoteMeta(string(char)))
			}
		}
		alternatives = append(alternatives, pattern.String())
	}
	return regexp.MustCompile("^(?:" + strings.Join(alternatives, "|") + ")$")
}

// container is a place in a pod's spec.
type container struct {
	list  string
	index int
}

// containersOf lists the containers whose image one of the exceptions names.
func (w *write) containersOf(object *rules.Object, exceptions ...*Exception) (found []container) {
	if w.kind.Kind == "" {
		return nil
	}
	for _, list := range containerLists {
		for i, each := range w.kind.Pod(root(object)).Get("spec", list).Children() {
			if slices.ContainsFunc(exceptions, func(exception *Exception) bool { return exception.Images.MatchString(each.Member("image").Text()) }) {
				found = append(found, container{list, i})
			}
		}
	}
	return found
}

// excusingImages returns the candidate whose containers cause all of a violation. Where it takes those of
// several, it is the first of them to end.
func (w *write) excusingImages(ctx context.Context, v *violation) *Exception {
	var present []*Exception
	for _, exception := range v.candidates {
		if reduced := w.without(ctx, exception); reduced.excuses(w, v) {
			return exception
		} else if len(reduced.removed) > 0 {
			present = append(present, exception)
		}
	}
	if len(present) > 1 && w.without(ctx, present...).excuses(w, v) {
		return present[len(present)-1]
	}
	return nil
}

// reduction is what a rule finds in the object without some of its containers.
type reduction struct {
	removed sets.Set[container]
	// same are the findings that the whole object has too. The others are keyed without their messages.
	same    map[findingKey]bool
	changed map[findingKey]*rules.Finding
	// failed says that the rule could not judge it.
	failed bool
}

func (w *write) without(ctx context.Context, exceptions ...*Exception) *reduction {
	var key string
	for _, exception := range exceptions {
		key += exception.Name + " "
	}
	if w.reductions[key] != nil {
		return w.reductions[key]
	}
	reduced := &reduction{removed: sets.New(w.containersOf(w.request.Object, exceptions...)...), same: map[findingKey]bool{}, changed: map[findingKey]*rules.Finding{}}
	if w.reductions == nil {
		w.reductions = map[string]*reduction{}
	}
	if w.reductions[key] = reduced; len(reduced.removed) == 0 {
		return reduced
	}
	object, err := toObject(w.removeContainers(reduced.removed))
	if reduced.failed = err != nil; reduced.failed {
		return reduced
	}
	outcome := w.run.invoke(ctx, w.entry, w.request.WithObject(object), w.call)
	reduced.failed = outcome.factErr != nil
	had := sets.New[findingKey]()
	for _, v := range w.violations {
		had.Insert(keyOf(&v.Finding))
	}
	for _, finding := range w.entry.ownFindings(&outcome) {
		_, inContainer := w.containerAt(finding.Field)
		switch key := keyOf(&finding); {
		case inContainer:
		case had.Has(key):
			reduced.same[key] = true
		default:
			reduced.failed = reduced.failed || finding.Failed
			reduced.changed[findingKey{code: finding.Code, field: finding.Field}] = &finding
		}
	}
	return reduced
}

func (r *reduction) excuses(w *write, v *violation) bool {
	if at, inContainer := w.containerAt(v.Field); inContainer {
		return r.removed.Has(at)
	}
	if len(r.removed) == 0 || r.failed || r.same[keyOf(&v.Finding)] {
		return false
	}
	// One finding may list several containers, as pod-security's do.
	v.remainder = r.changed[findingKey{code: v.Code, field: v.Field}]
	return v.remainder == nil
}

// containerAt returns the container that a field lies in.
func (w *write) containerAt(field string) (container, bool) {
	rest, inSpec := strings.CutPrefix(field, w.kind.Field("spec."))
	path, _ := fieldpath.Parse(rest)
	if !inSpec || len(path) < 2 || !slices.Contains(containerLists, path[0]) {
		return container{}, false
	}
	index, err := strconv.Atoi(path[1])
	return container{path[0], index}, err == nil
}

func (w *write) podPart(object *unstructured.Unstructured, keys ...string) map[string]any {
	part, _, _ := unstructured.NestedFieldNoCopy(object.Object, slices.Concat(w.kind.Template, keys)...)
	members, _ := part.(map[string]any)
	return members
}

func (w *write) removeContainers(removed sets.Set[container]) *unstructured.Unstructured {
	object := w.request.Object.Unstructured()
	spec := w.podPart(object, "spec")
	for _, list := range containerLists {
		all, isList := spec[list].([]any)
		kept := []any{}
		for i, each := range all {
			if !removed.Has(container{list, i}) {
				kept = append(kept, each)
			} else if members, isMap := each.(map[string]any); isMap {
				delete(w.podPart(object, "metadata", "annotations"), fmt.Sprint(corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix, members["name"]))
			}
		}
		if isList {
			spec[list] = kept
		}
	}
	return object
}

// restoreContainers undoes a mutation's changes to the containers whose image one of the exceptions names.
func (w *write) restoreContainers(edited *rules.Object, exceptions []*Exception) (*rules.Object, error) {
	draft := jsondoc.NewDraft(root(edited))
	before, after := w.kind.Pod(root(w.request.Object)).Member("spec"), w.kind.Pod(root(edited)).Member("spec")
	for _, at := range w.containersOf(w.request.Object, exceptions...) {
		original, list := before.Member(at.list).At(at.index), after.Member(at.list)
		for i, each := range list.Children() {
			if name := original.Member("name"); list.Kind() == jsondoc.Array && name.Equal(each.Member("name")) && (name.IsSet() || i == at.index) {
				draft.Get(w.kind.Template...).Get("spec", at.list).Item(i).Set(original)
			}
		}
	}
	return with(edited, draft)
}
