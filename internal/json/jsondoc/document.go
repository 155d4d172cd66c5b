// Package jsondoc holds JSON that is parsed once and then read many times, from any goroutine.
// Editing a document gives another, which shares with it all that the edit leaves alone.
package jsondoc

import (
	"reflect"
	"sync"
)

// Document is an immutable parsed JSON text, and the edits made to it since.
type Document struct {
	text string
	// copied holds the strings that are not plain ASCII, and those that edits added. Offsets past the text point into it.
	copied string
	// nodes has no pointers, so the collector never scans it. The root comes last.
	nodes []node
	// added are the nodes that edits made, with the new root last. Indexes past nodes point into it.
	added []node
	// edits is nil for a document as it was parsed.
	edits *edits

	viewsMutex sync.Mutex
	views      map[reflect.Type]any
}

type span struct{ start, end uint32 }

type node struct {
	kind Kind
	// tag is tagOf the key.
	tag uint16
	key span
	// body is a string's text, a container's children, or the two halves of a number or boolean.
	body span
}

// tagOf is a cheap hash, which tells apart most of the keys that one object has.
func tagOf[Text string | []byte](key Text) uint16 {
	length := len(key)
	if length == 0 {
		return 0
	}
	return uint16(7*length) + 259*uint16(key[length/2]) + uint16(key[length-1])
}

func (s span) bits() uint64 { return uint64(s.start)<<32 | uint64(s.end) }

func spanOfBits(bits uint64) span { return span{uint32(bits >> 32), uint32(bits)} }

type writtenOut string

// Text returns the JSON as it was parsed. An edited document is written out, once.
func (d *Document) Text() string {
	if d.edits == nil {
		return d.text
	}
	text, _ := View(d, func() (writtenOut, error) { return writtenOut(d.Root().AppendJSON(make([]byte, 0, d.Size()))), nil })
	return string(text)
}

// Size is about the length of Text, and costs nothing. What edits removed may still count.
func (d *Document) Size() int {
	switch {
	case d == nil:
		return 0
	case d.edits == nil:
		return len(d.text)
	default:
		return d.edits.size
	}
}

// Root returns the outermost value. That of a nil document is absent.
func (d *Document) Root() Value {
	if d == nil {
		return Value{}
	}
	if len(d.added) > 0 {
		return Value{d, &d.added[len(d.added)-1]}
	}
	return Value{d, &d.nodes[len(d.nodes)-1]}
}

// block returns a container's children.
func (d *Document) block(s span) []node {
	if parsed := uint32(len(d.nodes)); s.start >= parsed {
		return d.added[s.start-parsed : s.end-parsed]
	}
	return d.nodes[s.start:s.end]
}

func (d *Document) slice(s span) string {
	if length := uint32(len(d.text)); s.start >= length {
		return d.copied[s.start-length : s.end-length]
	}
	return d.text[s.start:s.end]
}

// View returns the document's one T, which build makes on first use. Callers share it.
func View[T any](d *Document, build func() (T, error)) (T, error) {
	key := reflect.TypeFor[T]()
	d.viewsMutex.Lock()
	view, found := d.views[key].(T)
	d.viewsMutex.Unlock()
	if found {
		return view, nil
	}
	// Built outside the lock, since one view may be made from another.
	view, err := build()
	if err != nil {
		return view, err
	}
	d.viewsMutex.Lock()
	defer d.viewsMutex.Unlock()
	if d.views == nil {
		d.views = map[reflect.Type]any{}
	}
	d.views[key] = view
	return view, nil
}
