package engine

import (
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
)

// index lists, for each resource name, the entries that can match it, in the engine's order.
type index map[string][]*Entry

func newIndex(entries []*Entry) index {
	byResource := index{resourcerule.Wildcard: nil}
	for _, entry := range entries {
		for _, resource := range entry.resourceNames() {
			byResource[resource] = nil
		}
	}
	for _, entry := range entries {
		names := entry.resourceNames()
		if slices.Contains(names, resourcerule.Wildcard) {
			for resource := range byResource {
				byResource[resource] = append(byResource[resource], entry)
			}
			continue
		}
		for _, resource := range names {
			byResource[resource] = append(byResource[resource], entry)
		}
	}
	return byResource
}

func (i index) candidates(resource string) []*Entry {
	if entries, named := i[resource]; named {
		return entries
	}
	return i[resourcerule.Wildcard]
}

// resourceNames lists the resources that the entry can match, without subresources.
func (e *Entry) resourceNames() []string {
	var names []string
	for _, rule := range e.resources {
		for _, pattern := range rule.Resources {
			name, _ := resourcerule.Split(pattern)
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
