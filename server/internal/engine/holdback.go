package engine

import (
	"slices"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// versions are one part of an updated object.
type versions struct {
	written, stored jsondoc.Value
	// unasked is what the mutation would make of the stored one. Where it does otherwise, the update is the cause.
	unasked jsondoc.Value
}

func (v versions) member(keys ...string) versions {
	return versions{v.written.Get(keys...), v.stored.Get(keys...), v.unasked.Get(keys...)}
}

// keysOf lists those of either object.
func keysOf(a, b jsondoc.Value) (keys []string) {
	for _, member := range a.Children() {
		keys = append(keys, member.Key())
	}
	for i, member := range b.Children() {
		if b.Kind() == jsondoc.Object && a.Twin(i, member).Kind() == jsondoc.Absent {
			keys = append(keys, member.Key())
		}
	}
	return keys
}

// holdBack undoes, in a draft of what a mutation made of the written value, each change that the update is
// not the cause of. What is left is the mutation of what the writer changed.
func holdBack(mutated *jsondoc.Draft, v versions) {
	switch kind, base := mutated.Kind(), mutated.Base(); {
	case base.Equal(v.written):
	case v.written.Equal(v.stored) && base.Equal(v.unasked):
		mutated.Set(v.written)
	case kind != v.stored.Kind() || v.written.IsSet() && kind != v.written.Kind():
	case kind == jsondoc.Array && base.Len() > 0 && base.At(0).Kind() < jsondoc.Array:
		// The items of a list such as args make sense only together.
		if base.Equal(v.unasked) && !leadsTo(v.written, base, v.stored) {
			mutated.Set(v.written)
		}
	case kind == jsondoc.Array:
		holdBackItems(mutated, v)
	case kind == jsondoc.Object:
		for _, key := range keysOf(base, v.written) {
			if part := v.member(key); !part.written.Shares(base.Member(key)) {
				holdBack(mutated.Member(key), part)
			}
		}
	}
}

// leadsTo reports whether a list's edit only adds, removes or replaces scalars as the stored list has them.
func leadsTo(written, edited, stored jsondoc.Value) bool {
	if edited.Len() > written.Len() {
		return isSubsequence(edited, stored)
	}
	if edited.Len() < written.Len() {
		return isSubsequence(stored, edited) || isSubsequence(edited, stored)
	}
	for i, item := range edited.Children() {
		if !item.Equal(written.At(i)) && !item.Equal(stored.At(i)) {
			return false
		}
	}
	return true
}

func isSubsequence(part, whole jsondoc.Value) bool {
	found := 0
	for _, item := range whole.Children() {
		if found < part.Len() && item.Equal(part.At(found)) {
			found++
		}
	}
	return found == part.Len()
}

// itemID finds an item in another version of its list: by its name if it has one, and else by all of it.
type itemID struct {
	text       string
	occurrence int
}

func idsOf(list jsondoc.Value) (ids []itemID, indexes map[itemID]int) {
	indexes = make(map[itemID]int, list.Len())
	seen := make(map[string]int, list.Len())
	for i, item := range list.Children() {
		text := item.Member("name").Text()
		if text == "" {
			text = string(item.AppendJSON(nil))
		}
		id := itemID{text, seen[text]}
		ids, indexes[id] = append(ids, id), i
		seen[text]++
	}
	return ids, indexes
}

func holdBackItems(mutated *jsondoc.Draft, v versions) {
	written, stored := v.written, v.stored
	_, inUnasked := idsOf(v.unasked)
	mutatedIDs, inMutated := idsOf(mutated.Base())
	writtenIDs, inWritten := idsOf(written)
	_, inStored := idsOf(stored)
	find := func(list jsondoc.Value, indexes map[itemID]int, id itemID) jsondoc.Value {
		if i, found := indexes[id]; found {
			return list.At(i)
		}
		return jsondoc.Value{}
	}
	var added []int
	for i, id := range mutatedIDs {
		switch item := (versions{find(written, inWritten, id), find(stored, inStored, id), find(v.unasked, inUnasked, id)}); {
		case item.written.Kind() != jsondoc.Absent || item.stored.Kind() != jsondoc.Absent:
			holdBack(mutated.Item(i), item)
		case item.unasked.IsSet():
			added = append(added, i)
		}
	}
	type removal struct {
		index int
		item  jsondoc.Value
	}
	var undone []removal
	next := 0
	for i, id := range writtenIDs {
		if at, kept := inMutated[id]; kept {
			next = at + 1
			continue
		}
		item := written.At(i)
		untouched := item.Equal(find(stored, inStored, id)) && !find(v.unasked, inUnasked, id).IsSet()
		switch {
		// An item that has gone, and one that has come, are taken for one that was changed.
		case len(added) > 0 && added[0] == next:
			if added, next = added[1:], next+1; untouched {
				mutated.Item(next - 1).Set(item)
			}
		case untouched:
			undone = append(undone, removal{next, item})
		}
	}
	for _, i := range added {
		mutated.Item(i).Set(jsondoc.Value{})
	}
	for _, removed := range slices.Backward(undone) {
		mutated.Insert(removed.index, removed.item)
	}
}
