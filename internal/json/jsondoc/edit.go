package jsondoc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	// MaxGrowth is how much larger than its parsed text edits can make a document. An API server takes no larger request.
	MaxGrowth = 3 << 20
	// maxAddedNodes bounds the memory of edits, which copy the children of each container that they change.
	maxAddedNodes = 1_000_000
	// Most edits fit in this much.
	usualAddedNodes, usualAddedBytes = 128, 512
)

var (
	// ErrTooLarge reports growth past MaxGrowth.
	ErrTooLarge = fmt.Errorf("the object would grow by more than the limit of %d MiB", MaxGrowth>>20)
	// ErrTooWide reports edits that would take too much memory.
	ErrTooWide = fmt.Errorf("the changed lists and maps hold more than the limit of %d values", maxAddedNodes)

	errRemoved = errors.New("the whole object would be removed")
)

// edits is what only an edited document has.
type edits struct {
	size int
	// copied holds Document.copied. The first document made from this one appends to that and to
	// Document.added in place, past what this one reads. Any other has to copy them.
	copied   *strings.Builder
	extended atomic.Bool
}

// With returns the document that a draft has become, or d itself if the draft is unedited.
// It is cheap where the draft's values are d's own.
func (d *Document) With(draft *Draft) (*Document, error) {
	switch {
	case !draft.isEdited():
		return d, nil
	case draft.Kind() == Absent:
		return nil, errRemoved
	}
	c := committer{from: d, to: d.extension()}
	c.commit(draft, 0)
	if c.err != nil {
		return nil, c.err
	}
	edited := c.to
	draft.committed.key, draft.committed.tag = span{}, 0
	edited.added = append(edited.added, draft.committed)
	if limit := len(d.text) + MaxGrowth; edited.edits.size > limit {
		if edited.edits.size = edited.Root().Size(); edited.edits.size > limit {
			return nil, ErrTooLarge
		}
	}
	return edited, nil
}

func (d *Document) extension() *Document {
	next := &Document{text: d.text, copied: d.copied, nodes: d.nodes, added: d.added, edits: &edits{size: d.Size()}}
	if d.edits != nil && d.edits.extended.CompareAndSwap(false, true) {
		next.edits.copied = d.edits.copied
		return next
	}
	next.added, next.edits.copied = append(make([]node, 0, len(d.added)+usualAddedNodes), d.added...), &strings.Builder{}
	next.edits.copied.Grow(len(d.copied) + usualAddedBytes)
	next.edits.copied.WriteString(d.copied)
	return next
}

// committer adds a draft's nodes to a document that nobody reads yet.
type committer struct {
	from, to *Document
	err      error
}

// commit sets the draft's committed node, but for its key.
func (c *committer) commit(d *Draft, depth int) {
	if d.replaced {
		size, height := d.value.measure()
		if c.to.edits.size += len(`"":,`) + len(d.key) + size; depth+height > MaxDepth {
			c.err = ErrTooDeep
		}
	}
	if d.committed = c.adopt(d.value); c.err != nil || !d.isEditedInside() {
		return
	}
	for _, child := range d.children {
		if child.isEdited() {
			c.commit(child, depth+1)
		}
	}
	start := c.reserve(d.value.Len() + d.added)
	if c.err != nil {
		return
	}
	block := c.to.added[start:]
	copy(block, c.to.block(d.committed.body))
	for _, child := range d.children {
		if slot := &block[child.position]; child.isEdited() {
			if d.Kind() == Object && slot.kind == Absent {
				slot.key, slot.tag = c.store(child.key), tagOf(child.key)
			}
			slot.kind, slot.body = child.committed.kind, child.committed.body
		}
	}
	if d.order != nil {
		unordered := slices.Clone(block)
		block = block[:0]
		for _, position := range d.order {
			block = append(block, unordered[position])
		}
	}
	block = slices.DeleteFunc(block, func(n node) bool { return n.kind == Absent })
	if d.Kind() == Object && len(block) > linearSearchLimit && d.added > 0 {
		c.to.index(block)
	}
	c.to.added, d.committed.body = c.to.added[:start+len(block)], c.spanOf(start, len(block))
}

// adopt returns a node of the new document that has the value. It copies only what lies in another document.
func (c *committer) adopt(v Value) node {
	if v.node == nil {
		return node{}
	}
	n := node{kind: v.node.kind, body: v.node.body}
	// Any document that comes from one parse can point into that.
	related := &v.document.nodes[0] == &c.from.nodes[0]
	switch {
	case n.kind < String, v.document == c.from:
	case n.kind == String:
		if !related || int(n.body.start) >= len(c.from.text) {
			n.body = c.store(v.Text())
		}
	case !related || int(n.body.start) >= len(c.from.nodes):
		start := c.reserve(v.Len())
		for i := 0; i < v.Len() && c.err == nil; i++ {
			child := c.adopt(v.At(i))
			if n.kind == Object {
				child.key, child.tag = c.store(v.At(i).Key()), v.At(i).node.tag
			}
			c.to.added[start+i] = child
		}
		n.body = c.spanOf(start, v.Len())
	}
	return n
}

// reserve adds absent nodes, and returns the index of the first.
func (c *committer) reserve(count int) (start int) {
	if start = len(c.to.added); start+count > maxAddedNodes {
		c.err = ErrTooWide
	} else {
		c.to.added = append(c.to.added, make([]node, count)...)
	}
	return start
}

func (c *committer) spanOf(start, count int) span {
	first := uint32(len(c.to.nodes) + start)
	return span{first, first + uint32(count)}
}

func (c *committer) store(text string) span {
	copied := c.to.edits.copied
	start := len(c.to.text) + copied.Len()
	if start+len(text) > maxBytes {
		c.err = ErrTooLarge
		return span{}
	}
	copied.WriteString(text)
	c.to.copied = copied.String()
	return span{uint32(start), uint32(start + len(text))}
}
