package mutation

import (
	"fmt"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

var emptyMap, emptyList = constant("{}"), constant("[]")

// A writeFunc is a mutator's effect on one place that its location leads to. The place may be absent.
// Its error says what is wrong there, without the value, which may be a Secret's.
type writeFunc func(place *jsondoc.Draft, request *rules.Request) error

// walk takes the location's steps from depth on, starting at the place that the earlier ones led to.
func (m *Mutator) walk(place *jsondoc.Draft, depth int, request *rules.Request) error {
	if depth == len(m.location) {
		if err := m.write(place, request); err != nil {
			return fmt.Errorf("%s %w", m.location, err)
		}
		return nil
	}
	next := m.location[depth]
	container, wanted := emptyMap, "a map"
	if next.isItem {
		container, wanted = emptyList, "a list"
	}
	switch place.Kind() {
	case container.Kind():
	case jsondoc.Absent:
		place.Set(container)
	case jsondoc.Null:
		return fmt.Errorf("%s is null, not %s", m.location[:depth], wanted)
	default:
		return fmt.Errorf("%s is not %s", m.location[:depth], wanted)
	}
	if next.isItem {
		return m.walkItems(place, depth, request)
	}
	if member := place.Member(next.name); m.goesOn(depth, member.Kind() != jsondoc.Absent) {
		return m.walk(member, depth+1, request)
	}
	return nil
}

func (m *Mutator) walkItems(list *jsondoc.Draft, depth int, request *rules.Request) error {
	items, found := m.location[depth], false
	for i, item := range list.Base().Children() {
		if !items.isGlob() && !item.Member(items.name).Equal(items.value) {
			continue
		}
		if found = true; !m.goesOn(depth, true) {
			return nil
		}
		// Of several items with the key, only the first is replaced whole.
		if err := m.walk(list.Item(i), depth+1, request); err != nil || depth+1 == len(m.location) {
			return err
		}
	}
	if found || !m.goesOn(depth, false) {
		return nil
	}
	list.Insert(list.Len(), emptyMap)
	added := list.Item(list.Len() - 1)
	added.Member(items.name).Set(items.value)
	return m.walk(added, depth+1, request)
}

// goesOn reports whether the walk passes a step. It passes a missing one only if that is sure to end in a write,
// so nothing is created in vain.
func (m *Mutator) goesOn(depth int, exists bool) bool {
	if exists {
		return m.conditions[depth] != mustNotExist
	}
	return depth >= m.createsFrom
}
