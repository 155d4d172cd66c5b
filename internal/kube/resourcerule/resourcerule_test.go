package resourcerule

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	webhookrules "k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestAgreesWithTheAPIServersMatcher(t *testing.T) {
	type request struct{ group, resource, subresource, namespace string }
	requests := []request{
		{"", "pods", "", "shop"}, {"", "pods", "exec", "shop"}, {"", "nodes", "", ""}, {"", "nodes", "status", ""},
		{"apps", "deployments", "", "shop"}, {"apps", "deployments", "scale", "shop"},
	}
	for _, group := range []string{"", "apps", "*", "app*"} {
		for _, pattern := range []string{"*", "*/*", "pods", "pods/*", "pods/exec", "*/scale", "pod*", "nodes/"} {
			for _, scope := range []registrationv1.ScopeType{"*", "Cluster", "Namespaced"} {
				for _, r := range requests {
					resource := schema.GroupVersionResource{Group: r.group, Version: "v1", Resource: r.resource}
					native := webhookrules.Matcher{
						Rule: registrationv1.RuleWithOperations{
							Operations: []registrationv1.OperationType{"*"},
							Rule:       registrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{pattern}, Scope: &scope},
						},
						Attr: admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, r.namespace, "a", resource, r.subresource, admission.Create, nil, false, nil),
					}
					rule := &gavelv1.ResourceRule{Groups: []string{group}, Resources: []string{pattern}}
					got := Covers(rule, resource.GroupResource(), r.subresource) && MatchesScope(scope, r.namespace != "")
					if got != native.Matches() {
						t.Errorf("group %q, resource %q, scope %s on %+v: got %v", group, pattern, scope, r, got)
					}
				}
			}
		}
	}
}

func TestIntersect(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{{"*", "pods", "pods"}, {"pods", "*", "pods"}, {"pods", "pods", "pods"}, {"*", "*", "*"}} {
		if got, overlap := Intersect(c.a, c.b); got != c.want || !overlap {
			t.Errorf("Intersect(%q, %q) = %q, %v", c.a, c.b, got, overlap)
		}
	}
	if _, overlap := Intersect("pods", "nodes"); overlap {
		t.Error("two different names overlap")
	}
}
