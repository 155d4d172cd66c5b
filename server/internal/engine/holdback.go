package engine

import (
	"slices"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// holdBack undoes, in a draft of what a mutation made of the written value, each change to a part that
// is written as it is stored. What is left is the mutation of what the writer changed.
func holdBack(mutated *jsondoc.Draft, written, stored jsondoc.Value) {
	switch kind := mutated.Kind(); {
	case mutated.Base().Equal(written):
	case written.Equal(stored):
		mutated.Set(written)
	case kind != stored.Kind() || written.IsSet() && kind != written.Kind():
	case kind == jsondoc.Array:
		holdBackItems(mutated, written, stored)
	case kind == jsondoc.Object:
		for i, member := range mutated.Base().Children() {
			if twin := written.Twin(i, member); !twin.Shares(member) {
				holdBack(mutated.Member(member.Key()), twin, stored.Twin(i, member))
			}
		}
		for i, member := range written.Children() {
			if mutated.Base().Twin(i, member).Kind() == jsondoc.Absent {
				holdBack(mutated.Member(member.Key()), member, stored.Twin(i, member))
			}
		}
	}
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

func holdBackItems(mutated *jsondoc.Draft, written, stored jsondoc.Value) {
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
		if own, old := find(written, inWritten, id), find(stored, inStored, id); own.Kind() == jsondoc.Absent && old.Kind() == jsondoc.Absent {
			added = append(added, i)
		} else if !own.Shares(mutated.Base().At(i)) {
			holdBack(mutated.Item(i), own, old)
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
		untouched := item.Equal(find(stored, inStored, id))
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
