package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// completeTarget names the resource when the caller gave only a kind. It never guesses:
// a wrong plural would match no rule, and allow.
func (e *Engine) completeTarget(request *rules.Request, facts *factStore) error {
	if target := &request.Target; target.Resource.Resource == "" {
		if err := refuseNonResource(target.Kind); err != nil {
			return err
		}
		resource, known := e.resourceOf(request, facts)
		switch {
		case known:
			target.Resource.Resource = resource.Name
			placeInScope(request, resource.Namespaced)
		case len(facts.needs) == 0 && e.matchesGroup(target.Resource.Group):
			return fmt.Errorf("kind %s of %s is not known: supply its CustomResourceDefinition, or name the resource",
				target.Kind.Kind, target.Kind.GroupVersion())
		}
	} else if err := checkHandWritten(request); err != nil {
		return wire.InField("admission.target", err)
	}
	if request.Requested.Resource.Resource == "" {
		request.Requested = request.Target
	}
	return nil
}

// refuseNonResource finds objects that match no rule, but stand for ones that might.
func refuseNonResource(kind schema.GroupVersionKind) error {
	switch kind.GroupKind() {
	case schema.GroupKind{Group: admissionv1.GroupName, Kind: "AdmissionReview"}:
		return errors.New("the object is an AdmissionReview: send its request.object, or give the review to the adapter or to gavel check")
	case schema.GroupKind{Kind: "List"}:
		return errors.New("the object is a List: send each of its items in a call of its own")
	default:
		return kinds.Misspelt(kind)
	}
}

// checkHandWritten holds a target against the kind, unless it comes from an API server, which always sends a uid.
func checkHandWritten(request *rules.Request) error {
	target := &request.Target
	if request.UID != "" {
		return nil
	}
	if resource := target.Resource; target.Subresource != "" {
		// A Scale does not tell the group of what it scales, and that of a custom resource has a dot.
		if _, found := kinds.ByResource(resource); !found && !strings.Contains(resource.Group, ".") {
			return fmt.Errorf("%s has no resource %q: give the target's group and version", resource.GroupVersion(), resource.Resource)
		}
		return nil
	}
	builtIn, found := kinds.ByKind(target.Kind)
	if !found {
		return nil
	}
	if target.Resource.Group != builtIn.Group || target.Resource.Resource != builtIn.Name {
		return fmt.Errorf("the target is resource %q of group %q, but a %s belongs to resource %q of group %q",
			target.Resource.Resource, target.Resource.Group, builtIn.Kind, builtIn.Name, builtIn.Group)
	}
	placeInScope(request, builtIn.Namespaced)
	return nil
}

func (e *Engine) resourceOf(request *rules.Request, facts *factStore) (rules.Resource, bool) {
	kind := request.Target.Kind
	if builtIn, found := kinds.ByKind(kind); found {
		return rules.Resource{Name: builtIn.Name, Namespaced: builtIn.Namespaced}, true
	}
	if resource, found := e.resources[kind.GroupKind()]; found || !e.matchesGroup(kind.Group) {
		return resource, found
	}
	facts.begin([]*gavelv1.Read{wire.ReadTo(rules.Read{Schema: true})}, "")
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
	return e.groups.HasAny(group, resourcerule.Wildcard)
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
