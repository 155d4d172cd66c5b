package engine

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/kinds"
	"github.com/gavel-policy/gavel/rules"
)

// completeTarget names the resource when the caller gave only a kind. It never guesses:
// a wrong plural would match no rule, and allow.
func (e *Engine) completeTarget(request *rules.Request, facts *factBook) error {
	if target := &request.Target; target.Resource.Resource == "" {
		resource, known := e.resourceOf(request, facts)
		switch {
		case known:
			target.Resource.Resource = resource.Name
			placeInScope(request, resource.Namespaced)
		case len(facts.needs) == 0 && e.matchesGroup(target.Resource.Group):
			return fmt.Errorf("kind %s of %s is not known: supply its CustomResourceDefinition, or name the resource",
				target.Kind.Kind, target.Kind.GroupVersion())
		}
	}
	if request.Requested.Resource.Resource == "" {
		request.Requested = request.Target
	}
	return nil
}

func (e *Engine) resourceOf(request *rules.Request, facts *factBook) (rules.Resource, bool) {
	kind := request.Target.Kind
	if builtIn, found := kinds.ByKind(kind); found {
		return rules.Resource{Name: builtIn.Name, Namespaced: builtIn.Namespaced}, true
	}
	if resource, found := e.resources[kind.GroupKind()]; found || !e.matchesGroup(kind.Group) {
		return resource, found
	}
	facts.begin([]rules.Read{{Schema: true}})
	// Whatever kept the definition away, the kind stays unknown, and the caller says so.
	definitions, _ := request.Find(rules.Query{Kind: kind, Schema: true})
	if len(definitions) == 0 {
		return rules.Resource{}, false
	}
	resource := ResourceOf(definitions[0])
	return resource, resource.Name != ""
}

// ResourceOf reads a CustomResourceDefinition.
func ResourceOf(definition *rules.Object) rules.Resource {
	resource := rules.Resource{Name: definition.Text("spec", "names", "plural"), Namespaced: definition.Text("spec", "scope") != "Cluster"}
	resource.Kind.Group, resource.Kind.Kind = definition.Text("spec", "group"), definition.Text("spec", "names", "kind")
	return resource
}

// matchesGroup reports whether any rule could match a resource of the group. If none could, its name does not matter.
func (e *Engine) matchesGroup(group string) bool {
	for _, entry := range e.entries {
		for _, rule := range entry.resources {
			if slices.Contains(rule.APIGroups, group) || slices.Contains(rule.APIGroups, "*") {
				return true
			}
		}
	}
	return false
}

// placeInScope sets the namespace that an API server would have sent.
func placeInScope(request *rules.Request, namespaced bool) {
	switch {
	case namespaced:
		request.Namespace = cmp.Or(request.Namespace, metav1.NamespaceDefault)
	case request.IsNamespace():
		request.Namespace = request.Name
	default:
		request.Namespace = ""
	}
}
