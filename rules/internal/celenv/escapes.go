package celenv

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	resourcerules "k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// ephemeralFields are those that an ephemeral container can set to get round a rule on containers.
var ephemeralFields = []string{"image", "imagePullPolicy", "securityContext", "command", "args", "env", "envFrom", "volumeMounts", "volumeDevices", "stdin", "tty"}

// Escapes describes each subresource through which users can change what the compiled expressions
// check, and which is not matched. A request must satisfy scope and every narrowing.
func (c *Compiler) Escapes(schemas *Schemas, scope registrationv1.MatchResources, narrowings ...registrationv1.MatchResources) (escapes []string) {
	selected := c.selectedFields()
	checksContainers := selected.Has("ephemeralContainers") || selected.Has("containers") && selected.HasAny(ephemeralFields...)
	matches := append([]registrationv1.MatchResources{scope}, narrowings...)
	targets, _ := schemas.matched(scope)
	for _, each := range targets {
		escapesBy := func(subresource string) bool {
			return slices.Contains(each.Subresources, subresource) && !covers(matches, each.Resource, subresource, admission.Update) &&
				(covers(matches, each.Resource, "", admission.Create) || covers(matches, each.Resource, "", admission.Update))
		}
		if selected.Has("replicas") && escapesBy("scale") {
			escapes = append(escapes, fmt.Sprintf("replicas is checked, but `kubectl scale` escapes the check: also match UPDATE of %s/scale", each.Name))
		}
		if checksContainers && escapesBy("ephemeralcontainers") {
			escapes = append(escapes, fmt.Sprintf("containers are checked, but `kubectl debug` escapes the check: also match UPDATE of %s/ephemeralcontainers, and check spec.ephemeralContainers", each.Name))
		}
	}
	slices.Sort(escapes)
	return slices.Compact(escapes)
}

// selectedFields names every field that an expression selects, as in a.b, a.?b or a['b'].
func (c *Compiler) selectedFields() sets.Set[string] {
	selected := sets.New[string]()
	byName := []string{operators.OptSelect, operators.Index, operators.OptIndex}
	for _, placed := range c.placed {
		ast.PreOrderVisit(placed.AST.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
			if node.Kind() == ast.SelectKind {
				selected.Insert(node.AsSelect().FieldName())
			} else if node.Kind() == ast.CallKind && slices.Contains(byName, node.AsCall().FunctionName()) {
				if name, isText := node.AsCall().Args()[1].AsLiteral().(types.String); isText {
					selected.Insert(string(name))
				}
			}
		}))
	}
	return selected
}

func covers(matches []registrationv1.MatchResources, resource kinds.Resource, subresource string, operation admission.Operation) bool {
	namespace := ""
	if resource.Namespaced {
		namespace = "any"
	}
	addressed := schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Name}
	attributes := admission.NewAttributesRecord(nil, nil, kindOf(resource), namespace, "", addressed, subresource, operation, nil, false, nil)
	names := func(rule registrationv1.NamedRuleWithOperations) bool {
		return (&resourcerules.Matcher{Rule: rule.RuleWithOperations, Attr: attributes}).Matches()
	}
	excludes := func(rule registrationv1.NamedRuleWithOperations) bool {
		return len(rule.ResourceNames) == 0 && names(rule)
	}
	return !slices.ContainsFunc(matches, func(match registrationv1.MatchResources) bool {
		return len(match.ResourceRules) > 0 && !slices.ContainsFunc(match.ResourceRules, names) || slices.ContainsFunc(match.ExcludeResourceRules, excludes)
	})
}
