package engine

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
)

// groupIndex has an index for each API group, so that a rule on all resources of one group costs the others nothing.
// Under the wildcard is that of the groups which no rule names, and under everyGroup that of all entries.
type groupIndex map[string]index

const everyGroup = "/"

func newGroupIndex(entries []*Entry, groups sets.Set[string]) groupIndex {
	byGroup := groupIndex{everyGroup: newIndex(entries)}
	for group := range groups.Clone().Insert(resourcerule.Wildcard) {
		byGroup[group] = newIndex(slices.DeleteFunc(slices.Clone(entries), func(entry *Entry) bool {
			return !slices.ContainsFunc(entry.resources, func(rule registrationv1.RuleWithOperations) bool { return resourcerule.Has(rule.APIGroups, group) })
		}))
	}
	return byGroup
}

func (i groupIndex) of(request *rules.Request) index {
	group := request.Target.Resource.Group
	// A request that was converted from another group can match in either.
	if group != request.Requested.Resource.Group {
		return i[everyGroup]
	}
	if named, found := i[group]; found {
		return named
	}
	return i[resourcerule.Wildcard]
}
