package cellint

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// ephemeralFields are those that an ephemeral container can set to get round a rule on containers.
var ephemeralFields = []string{"image", "imagePullPolicy", "securityContext", "command", "args", "env", "envFrom", "volumeMounts", "volumeDevices", "stdin", "tty"}

// SubresourceBypasses describes each subresource through which users can change what the compiled expressions
// check, and which is not matched. A request must satisfy the policy's match and every narrowing.
func (l *Linter) SubresourceBypasses(narrowings ...registrationv1.MatchResources) (bypasses []string) {
	selected := l.selectedFields()
	checksContainers := selected.Has("ephemeralContainers") || selected.Has("containers") && selected.HasAny(ephemeralFields...)
	matches := append([]registrationv1.MatchResources{l.match}, narrowings...)
	for _, each := range l.targets {
		bypassedBy := func(subresource string) bool {
			return slices.Contains(each.Subresources, subresource) && !covers(matches, each.Resource, subresource, registrationv1.Update) &&
				(covers(matches, each.Resource, "", registrationv1.Create) || covers(matches, each.Resource, "", registrationv1.Update))
		}
		if selected.Has("replicas") && bypassedBy("scale") {
			bypasses = append(bypasses, fmt.Sprintf("replicas is checked, but `kubectl scale` escapes the check: also match UPDATE of %s/scale", each.Name))
		}
		if checksContainers && bypassedBy("ephemeralcontainers") {
			bypasses = append(bypasses, fmt.Sprintf("containers are checked, but `kubectl debug` escapes the check: also match UPDATE of %s/ephemeralcontainers, and check spec.ephemeralContainers", each.Name))
		}
	}
	slices.Sort(bypasses)
	return slices.Compact(bypasses)
}

// selectedFields names every field that an expression selects, as in a.b, a.?b or a['b'].
func (l *Linter) selectedFields() sets.Set[string] {
	selected := sets.New[string]()
	for _, expression := range l.compiler.Expressions {
		ast.PreOrderVisit(expression.AST.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
			if _, name, named := celenv.Selection(node); named {
				selected.Insert(name)
			}
		}))
	}
	return selected
}

func covers(matches []registrationv1.MatchResources, resource kinds.Resource, subresource string, operation registrationv1.OperationType) bool {
	names := func(rule registrationv1.NamedRuleWithOperations) bool {
		return resourcerule.Has(rule.Operations, operation) && resourcerule.Has(rule.APIGroups, resource.Group) &&
			resourcerule.Has(rule.APIVersions, resource.Version) && resourcerule.HasResource(rule.Resources, resource.Name, subresource) &&
			resourcerule.MatchesScope(ptr.Deref(rule.Scope, ""), resource.Namespaced)
	}
	excludes := func(rule registrationv1.NamedRuleWithOperations) bool {
		return len(rule.ResourceNames) == 0 && names(rule)
	}
	return !slices.ContainsFunc(matches, func(match registrationv1.MatchResources) bool {
		return len(match.ResourceRules) > 0 && !slices.ContainsFunc(match.ResourceRules, names) || slices.ContainsFunc(match.ExcludeResourceRules, excludes)
	})
}
