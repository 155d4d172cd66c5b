// Package leastrole works out the least permissions that the adapter needs for a policy set.
package leastrole

import (
	"cmp"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var readVerbs = []string{"get", "list", "watch"}

// target is a resource, or one object of it if name is set.
type target struct{ group, resource, name string }

func (t target) covers(other target) bool {
	return (t.group == other.group || t.group == rbacv1.APIGroupAll) &&
		(t.resource == other.resource || t.resource == rbacv1.ResourceAll) &&
		(t.name == other.name || t.name == "")
}

// grants holds the verbs of each target.
type grants map[target]sets.Set[string]

func (g grants) allow(to target, verbs ...string) {
	g[to] = g[to].Union(sets.New(verbs...))
}

// Rules returns the rules of the least role, in a stable order. With forCallers, it also reads the objects that manifests replace.
func Rules(description *gavelv1.DescribeResponse, plural func(schema.GroupKind) string, forCallers bool) []rbacv1.PolicyRule {
	needed := grants{}
	for _, read := range description.GetReads() {
		needed.allowRead(read, plural)
	}
	for _, interest := range description.GetInterests() {
		if interest.GetSideEffects() {
			needed.allowEffects(interest)
		}
		if forCallers {
			needed.allowMatched(interest, "get")
		}
	}
	return needed.rules()
}

func (g grants) allowRead(read *gavelv1.Read, plural func(schema.GroupKind) string) {
	switch read.GetSubject() {
	case gavelv1.Read_SUBJECT_ACCESS:
		g.allow(target{group: "authorization.k8s.io", resource: "subjectaccessreviews"}, "create")
	case gavelv1.Read_SUBJECT_SCHEMA:
		g.allow(target{group: factquery.CRDKind.Group, resource: "customresourcedefinitions"}, readVerbs...)
	case gavelv1.Read_SUBJECT_UNSPECIFIED:
		kind := factquery.KindOf(read.GetKind()).GroupKind()
		objects := target{kind.Group, plural(kind), read.GetName()}
		if read.GetNamespaced() {
			objects.name = ""
			g.allow(objects, "get", "list")
		}
		if read.GetLabelSelector() == "" {
			g.allow(objects, "get")
		}
		if !read.GetFresh() {
			g.allow(objects, "list", "watch")
		}
		if read.GetLedger() {
			g.allow(target{group: objects.group, resource: objects.resource + "/status"}, "update")
			g.allow(target{resource: "namespaces"}, "list", "watch")
		}
	}
}

// allowEffects lets the ledger elect a leader, keep claims, and recount what the rule matches.
func (g grants) allowEffects(interest *gavelv1.Interest) {
	g.allow(target{group: "coordination.k8s.io", resource: "leases"}, "create") // RBAC cannot limit a create by name.
	g.allow(target{"coordination.k8s.io", "leases", "gavel-ledger"}, "get", "update")
	g.allow(target{group: policyapi.Group, resource: "valueclaims"}, "get", "list", "watch", "create", "update", "delete")
	g.allowMatched(interest, readVerbs...)
}

func (g grants) allowMatched(interest *gavelv1.Interest, verbs ...string) {
	for _, rule := range interest.GetResources() {
		for _, group := range rule.GetGroups() {
			for _, resource := range rule.GetResources() {
				parent, _ := resourcerule.Split(resource)
				g.allow(target{group: group, resource: parent}, verbs...)
			}
		}
	}
}

// rules leaves out every verb that a wider grant gives already.
func (g grants) rules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{}
	for _, to := range slices.SortedFunc(maps.Keys(g), func(a, b target) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.resource, b.resource), cmp.Compare(a.name, b.name))
	}) {
		verbs := g[to]
		for wider, given := range g {
			if wider != to && wider.covers(to) {
				verbs = verbs.Difference(given)
			}
		}
		if verbs.Len() == 0 {
			continue
		}
		rule := rbacv1.PolicyRule{APIGroups: []string{to.group}, Resources: []string{to.resource}, Verbs: sets.List(verbs)}
		if to.name != "" {
			rule.ResourceNames = []string{to.name}
		}
		rules = append(rules, rule)
	}
	return rules
}

// SyncRules are what an adapter needs to sync Gavel's own kinds of policy.
func SyncRules() []rbacv1.PolicyRule {
	needed := grants{}
	for _, resource := range policyapi.Resources {
		needed.allow(target{group: resource.Group, resource: resource.Name}, "list", "watch")
		needed.allow(target{group: resource.Group, resource: resource.Name + "/status"}, "patch")
	}
	return needed.rules()
}
