package record

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Rule is one phase of a rule, as a policy set's description has it.
type Rule struct {
	Name    string `json:"name"`
	Mutates bool   `json:"mutates,omitzero"`
	// Digest is equal in two policy sets only if the rule behaves alike in both.
	Digest            string `json:"digest"`
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
}

// RulesCovering lists the rules whose resources and operations include the admission's, in one phase.
func RulesCovering(set *gavelv1.DescribeResponse, phase gavelv1.Phase, admission *gavelv1.Admission) (rules []Rule) {
	for _, interest := range set.GetInterests() {
		if covers(interest, phase, admission) {
			rules = append(rules, Rule{
				Name: interest.GetRule(), Mutates: phase == gavelv1.Phase_PHASE_MUTATE, Digest: interest.GetDigest(),
				NamespaceSelector: interest.GetNamespaceSelector(),
			})
		}
	}
	return rules
}

// AnyRuleCovers reports whether RulesCovering would list any.
func AnyRuleCovers(set *gavelv1.DescribeResponse, phase gavelv1.Phase, admission *gavelv1.Admission) bool {
	return slices.ContainsFunc(set.GetInterests(), func(interest *gavelv1.Interest) bool { return covers(interest, phase, admission) })
}

// covers errs towards yes: it ignores versions and scopes, and accepts whatever the caller left out.
func covers(interest *gavelv1.Interest, phase gavelv1.Phase, admission *gavelv1.Admission) bool {
	if namespace := interest.GetNamespace(); namespace != "" && namespace != admission.GetNamespace() && admission.GetNamespace() != "" {
		return false
	}
	target, operation := admission.GetTarget(), admission.GetOperation()
	return interest.GetPhase() == phase && slices.ContainsFunc(interest.GetResources(), func(rule *gavelv1.ResourceRule) bool {
		if operation != gavelv1.Operation_OPERATION_UNSPECIFIED && !slices.Contains(rule.GetOperations(), operation) {
			return false
		}
		resource := schema.GroupResource{Group: target.GetGroup(), Resource: target.GetResource()}
		return resource.Resource == "" || resourcerule.Covers(rule, resource, target.GetSubresource())
	})
}

// FieldsRead lists the paths that a policy set may look at in the answer to a query, which are all
// that its caller need supply. Nil stands for whole objects.
func FieldsRead(set *gavelv1.DescribeResponse, query *gavelv1.Query) []string {
	fields, _ := factquery.FieldsRead(set.GetReads(), query)
	return fields
}
