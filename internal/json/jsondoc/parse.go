package jsondoc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is the deepest nesting of objects and arrays.
	MaxDepth = 512
	// maxBytes keeps offsets, those of unescaped copies included, within 32 bits.
	maxBytes = 1 << 30
	// Members of a larger object are sorted by key and found by bisection.
	linearSearchLimit = 32
	// Scanners that grew past this are left to the collector.
	maxPooledBytes = 128 << 10
	// A text up to this size gets room for the most values that it could hold, without counting them.
	maxUncountedBytes = 16 << 10
)

var (
	// ErrTooDeep reports nesting past MaxDepth.
	ErrTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

	errOutOfRange = errors.New("a number is out of range")
	errTrailing   = errors.New("text follows the JSON value")
)

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// Parse reads one JSON value. A repeated key is an error, because readers differ on which one counts.
func Parse(text string) (*Document, error) {
	if len(text) > maxBytes {
		return nil, errors.New("larger than 1 GiB")
	}
	s := scanners.Get().(*scanner)
	pooled := len(text) <= maxPooledBytes
	if pooled {
		defer s.release()
	}
	room := maxValues(text)
	s.text, s.nodes, s.open = text, slices.Grow(s.nodes, room)[:room], room
	end := s.value(0, node{}, 0)
	if end == refused || s.skipSpace(end) < len(text) {
		return nil, explain(text, s.limit)
	}
	s.unstack(room)
	document := &Document{text: text, copied: string(s.unescaped), nodes: s.nodes[:s.closed]}
	// Nodes can take ten times the size of their text, so many are copied only to give back much room.
	if pooled || s.closed < room/4 {
		document.nodes = slices.Clone(document.nodes)
	}
	for _, members := range s.unchecked {
		if !document.index(document.nodes[members.start:members.end]) {
			return nil, explain(text, nil)
		}
	}
	return document, nil
}

// maxValues bounds the values that a scan can begin, in valid JSON or not. Each but the first follows
// one of three characters, and takes two bytes unless the scan fails inside it.
func maxValues(text string) int {
	bound := len(text)/2 + MaxDepth
	if len(text) > maxUncountedBytes {
		bound = min(bound, strings.Count(text, ",")+strings.Count(text, "[")+strings.Count(text, "{"))
	}
	return 1 + bound
}

func (s *scanner) release() {
	*s = scanner{nodes: s.nodes[:0], unescaped: s.unescaped[:0], unchecked: s.unchecked[:0]}
	scanners.Put(s)
}

// index sorts the members of a large object, and reports whether an object's keys all differ.
func (d *Document) index(members []node) bool {
	window := len(members)
	if len(members) > linearSearchLimit {
		slices.SortFunc(members, func(a, b node) int { return strings.Compare(d.slice(a.key), d.slice(b.key)) })
		window = 1
	}
	for i := range members {
		key := d.slice(members[i].key)
		for _, earlier := range members[max(0, i-window):i] {
			if d.slice(earlier.key) == key {
				return false
			}
		}
	}
	return true
}

// explain has the library say what is wrong with a text that the scanner refused.
func explain(text string, limit error) error {
	if limit != nil {
		return limit
	}
	if _, err := jsontext.NewDecoder(strings.NewReader(text)).ReadValue(); err != nil {
		return err
	}
	return errTrailing
}
