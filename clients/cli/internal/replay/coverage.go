package replay

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Unseen is a resource that rules match, and of which the logs hold no such request.
type Unseen struct {
	// Resource is as in "pods/resize" or "deployments.apps".
	Resource   string   `json:"resource"`
	Operations []string `json:"operations"`
	Rules      []string `json:"rules"`
}

// coverage tracks which parts of a policy set the logs exercise.
type coverage struct {
	writes     map[write]bool
	exceptions map[string]bool
}

func newCoverage() *coverage { return &coverage{map[write]bool{}, map[string]bool{}} }

func (c *coverage) add(about *subject, again *rerun) {
	c.writes[about.write] = true
	for _, finding := range again.decision.GetFindings() {
		c.exceptions[finding.GetException()] = true
	}
}

func (c *coverage) unseen(set *gavelv1.DescribeResponse) []Unseen {
	byResource := map[string]Unseen{}
	for _, interest := range set.GetInterests() {
		if interest.GetPhase() == gavelv1.Phase_PHASE_MEASURE {
			continue
		}
		for _, rule := range interest.GetResources() {
			for _, resource := range c.unseenOf(rule) {
				unseen := byResource[resource]
				for _, operation := range rule.GetOperations() {
					unseen.Operations = append(unseen.Operations, admissions.OperationName(operation))
				}
				byResource[resource] = Unseen{resource, distinct(unseen.Operations), distinct(append(unseen.Rules, interest.GetRule()))}
			}
		}
	}
	all := slices.AppendSeq([]Unseen{}, maps.Values(byResource))
	slices.SortFunc(all, func(a, b Unseen) int { return cmp.Compare(a.Resource, b.Resource) })
	return all
}

func (c *coverage) unseenOf(rule *gavelv1.ResourceRule) (resources []string) {
	for _, group := range rule.GetGroups() {
		for _, pattern := range rule.GetResources() {
			if c.saw(group, pattern, rule.GetOperations()) {
				continue
			}
			resource, subresource := resourcerule.Split(pattern)
			resources = append(resources, resourcerule.Join(schema.GroupResource{Group: group, Resource: resource}.String(), subresource))
		}
	}
	return resources
}

func (c *coverage) saw(group, pattern string, operations []gavelv1.Operation) bool {
	for seen := range c.writes {
		if resourcerule.Matches(group, seen.group) && resourcerule.MatchesResource(pattern, seen.resource, seen.subresource) && slices.Contains(operations, seen.operation) {
			return true
		}
	}
	return false
}

func (c *coverage) unusedExceptions(set *gavelv1.DescribeResponse) []string {
	unused := []string{}
	for _, exception := range set.GetExceptions() {
		if !c.exceptions[exception.GetName()] {
			unused = append(unused, exception.GetName())
		}
	}
	return distinct(unused)
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
