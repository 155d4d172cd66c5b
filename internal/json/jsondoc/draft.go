package jsondoc

import "slices"

// A draft that has more children than this finds them through a map.
const linearDraftLimit = 16

// Draft is a value that is being edited. It holds only the parts that have been asked for, and
// Document.With makes a document of it. It is for one goroutine.
type Draft struct {
	original, value Value
	// replaced says that value differs from original.
	replaced bool
	place
	// position is among the children of the parent's value. Added ones count on from there.
	position int

	children []*Draft
	index    map[place]*Draft
	added    int
	// order lists the positions of a list's items, once any has moved.
	order []int32
	// committed is the draft as a node of the document that is being made.
	committed node
}

// place is a member's key, or an item's position.
type place struct {
	key  string
	item int
}

// NewDraft starts from a value of any document.
func NewDraft(v Value) *Draft { return &Draft{original: v, value: v} }

// Base returns what the draft was made from or last set to, without the edits inside it.
func (d *Draft) Base() Value { return d.value }

// Kind returns the type of the value.
func (d *Draft) Kind() Kind { return d.value.Kind() }

// Set replaces the value. An absent one removes it, though a list's other items keep their indexes.
func (d *Draft) Set(v Value) {
	d.children, d.index, d.added, d.order = nil, nil, 0, nil
	if d.value, d.replaced = v, !v.Equal(d.original); !d.replaced {
		d.value = d.original
	}
}

// Reset undoes all edits.
func (d *Draft) Reset() { d.Set(d.original) }

// Member returns an object's member, which is absent until it is set if the object lacks it. It is nil for any other kind.
func (d *Draft) Member(key string) *Draft {
	if d.Kind() != Object {
		return nil
	}
	if known := d.child(place{key: key}); known != nil {
		return known
	}
	var position int
	members := d.value.children()
	if len(members) > linearSearchLimit {
		position = d.value.document.bisect(members, key)
	} else {
		tag := tagOf(key)
		position = slices.IndexFunc(members, func(member node) bool { return member.tag == tag && d.value.document.slice(member.key) == key })
	}
	if position < 0 {
		position = d.grow()
	}
	return d.open(place{key: key}, position)
}

// Get descends through nested objects. It is nil where one is missing.
func (d *Draft) Get(keys ...string) *Draft {
	for _, key := range keys {
		if d = d.Member(key); d == nil {
			break
		}
	}
	return d
}

// Len counts a list's items.
func (d *Draft) Len() int {
	if d.order != nil {
		return len(d.order)
	}
	return d.value.Len() + d.added
}

// Item returns a list's item. It is nil for an index out of range, and for any other kind.
func (d *Draft) Item(index int) *Draft {
	if d.Kind() != Array || index < 0 || index >= d.Len() {
		return nil
	}
	if d.order != nil {
		index = int(d.order[index])
	}
	if known := d.child(place{item: index}); known != nil {
		return known
	}
	return d.open(place{item: index}, index)
}

// Insert adds an item to a list, at an index from 0 to Len.
func (d *Draft) Insert(index int, v Value) {
	if index < d.Len() {
		d.number()
	}
	position := d.grow()
	if d.open(place{item: position}, position).Set(v); d.order != nil {
		d.order = slices.Insert(d.order, index, int32(position))
	}
}

// Delete takes an item out of a list, and moves the later ones up.
func (d *Draft) Delete(index int) {
	d.number()
	d.order = slices.Delete(d.order, index, index+1)
}

// Arrange makes a list of the items that now have the given indexes, each at most once.
func (d *Draft) Arrange(indexes []int) {
	if len(indexes) == d.Len() && slices.IsSorted(indexes) {
		return
	}
	d.number()
	order := make([]int32, len(indexes))
	for i, index := range indexes {
		order[i] = d.order[index]
	}
	d.order = order
}

// Snapshot returns the value with the edits so far.
func (d *Draft) Snapshot() (Value, error) {
	if !d.isEditedInside() {
		return d.value, nil
	}
	document, err := d.value.document.With(d)
	return document.Root(), err
}

func (d *Draft) isEdited() bool { return d.replaced || d.isEditedInside() }

func (d *Draft) isEditedInside() bool {
	return d.order != nil || slices.ContainsFunc(d.children, (*Draft).isEdited)
}

func (d *Draft) number() {
	if d.order == nil {
		order := make([]int32, d.Len(), d.Len()+1)
		for i := range order {
			order[i] = int32(i)
		}
		d.order = order
	}
}

func (d *Draft) grow() (position int) {
	d.added++
	return d.value.Len() + d.added - 1
}

func (d *Draft) child(at place) *Draft {
	if d.index != nil {
		return d.index[at]
	}
	for _, child := range d.children {
		if child.place == at {
			return child
		}
	}
	return nil
}

func (d *Draft) open(at place, position int) *Draft {
	child := NewDraft(d.value.At(position))
	child.place, child.position = at, position
	if d.children = append(d.children, child); d.index != nil {
		d.index[at] = child
	} else if len(d.children) > linearDraftLimit {
		d.index = map[place]*Draft{}
		for _, each := range d.children {
			d.index[each.place] = each
		}
	}
	return child
}
