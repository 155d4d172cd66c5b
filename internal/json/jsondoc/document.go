// Package jsondoc holds JSON that is parsed once and then read many times, from any goroutine.
package jsondoc

import (
	"reflect"
	"sync"
)

// Document is an immutable parsed JSON text.
type Document struct {
	text string
	// unescaped holds the strings that are not plain ASCII. Offsets past the text point into it.
	unescaped string
	// nodes has no pointers, so the collector never scans it. The root comes last.
	nodes []node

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

// Text returns the JSON as it was parsed.
func (d *Document) Text() string { return d.text }

// Root returns the outermost value. That of a nil document is absent.
func (d *Document) Root() Value {
	if d == nil {
		return Value{}
	}
	return Value{d, &d.nodes[len(d.nodes)-1]}
}

func (d *Document) slice(s span) string {
	if length := uint32(len(d.text)); s.start >= length {
		return d.unescaped[s.start-length : s.end-length]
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
