package register

import (
	"cmp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/unsent"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const wildcard = resourcerule.Wildcard

// operations is a set of gavelv1.Operation, one bit each.
type operations uint8

const allOperations operations = 1<<gavelv1.Operation_OPERATION_CREATE | 1<<gavelv1.Operation_OPERATION_UPDATE |
	1<<gavelv1.Operation_OPERATION_DELETE | 1<<gavelv1.Operation_OPERATION_CONNECT

func (o operations) names() (names []registrationv1.OperationType) {
	for operation := gavelv1.Operation_OPERATION_CREATE; operation <= gavelv1.Operation_OPERATION_CONNECT; operation++ {
		if o&(1<<operation) != 0 {
			names = append(names, registrationv1.OperationType(strings.TrimPrefix(operation.String(), "OPERATION_")))
		}
	}
	return names
}

// A webhookRule names one group and one resource. Any string may be the wildcard.
type webhookRule struct {
	group, name, subresource string
	// versions is sorted, and joined with commas.
	versions   string
	scope      string
	operations operations
	// served says that the API server is known to serve one of the versions.
	served bool
}

// alwaysExcluded is what no webhook is registered for.
var alwaysExcluded = func() (rules []webhookRule) {
	for _, left := range unsent.LeftOut {
		rules = append(rules, webhookRule{left.Group, left.Resource, wildcard, wildcard, wildcard, allOperations, true})
	}
	return rules
}()

func rulesOf(rule *gavelv1.ResourceRule) (rules []webhookRule) {
	var set operations
	for _, operation := range rule.GetOperations() {
		set |= 1 << operation
	}
	versions := strings.Join(slices.Compact(slices.Sorted(slices.Values(rule.GetVersions()))), ",")
	if slices.Contains(rule.GetVersions(), wildcard) {
		versions = wildcard
	}
	if set &= allOperations; set == 0 || versions == "" {
		return nil
	}
	for _, group := range rule.GetGroups() {
		for _, path := range rule.GetResources() {
			name, subresource := resourcerule.Split(path)
			rules = append(rules, webhookRule{group, name, subresource, versions, cmp.Or(rule.GetScope(), wildcard), set, versions == wildcard})
		}
	}
	return rules
}

func (r webhookRule) patterns() [4]string {
	return [...]string{r.group, r.name, r.subresource, r.scope}
}

// overlaps tells whether some request is for both, in whatever version.
func (r webhookRule) overlaps(other webhookRule) bool {
	theirs := other.patterns()
	for i, ours := range r.patterns() {
		if _, meet := resourcerule.Intersect(ours, theirs[i]); !meet {
			return false
		}
	}
	return r.operations&other.operations != 0
}

// spans tells whether r names all that other does, versions and operations aside.
func (r webhookRule) spans(other webhookRule) bool {
	theirs := other.patterns()
	for i, ours := range r.patterns() {
		if !resourcerule.Matches(ours, theirs[i]) {
			return false
		}
	}
	return true
}

func (r webhookRule) namesVersion(version string) bool {
	return resourcerule.Has(strings.Split(r.versions, ","), version)
}

// without takes away the operations for which one of the others already brings every request.
func (r webhookRule) without(others []webhookRule) webhookRule {
	for _, other := range others {
		if other.spans(r) && (other.served || other.versions == r.versions) {
			r.operations &^= other.operations
		}
	}
	return r
}

func compareRules(a, b webhookRule) int {
	return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.versions, b.versions), cmp.Compare(a.scope, b.scope),
		cmp.Compare(a.name, b.name), cmp.Compare(a.subresource, b.subresource), cmp.Compare(a.operations, b.operations))
}

// unite sorts rules, and makes one of those that differ only in their operations.
func unite(rules []webhookRule) (united []webhookRule) {
	slices.SortFunc(rules, compareRules)
	for _, r := range rules {
		if last := len(united) - 1; last >= 0 && united[last].patterns() == r.patterns() && united[last].versions == r.versions {
			united[last].operations |= r.operations
		} else {
			united = append(united, r)
		}
	}
	return united
}

// toAPI gives one resource, since the API server refuses a list in which a wildcard covers another entry.
func (r webhookRule) toAPI() registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{
		Operations: r.operations.names(),
		Rule: registrationv1.Rule{
			APIGroups: []string{r.group}, APIVersions: strings.Split(r.versions, ","),
			Resources: []string{resourcerule.Join(r.name, r.subresource)}, Scope: new(registrationv1.ScopeType(r.scope)),
		},
	}
}
