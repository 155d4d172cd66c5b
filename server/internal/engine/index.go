package engine

import (
	"slices"
	"strings"
)

const anyResource = "*"

// index lists, for each resource name, the entries that can match it, in the engine's order.
type index map[string][]*Entry

func newIndex(entries []*Entry) index {
	byResource := index{anyResource: nil}
	for _, entry := range entries {
		for _, resource := range entry.resourceNames() {
			byResource[resource] = nil
		}
	}
	for _, entry := range entries {
		names := entry.resourceNames()
		if slices.Contains(names, anyResource) {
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
	return i[anyResource]
}

// resourceNames lists the resources that the entry can match, without subresources.
func (e *Entry) resourceNames() []string {
	var names []string
	for _, rule := range e.resources {
		for _, pattern := range rule.Resources {
			name, _, _ := strings.Cut(pattern, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
