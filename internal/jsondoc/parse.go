package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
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
	linearSearchLimit = 16
	// Parsers that grew past this are left to the collector.
	maxPooledBytes = 1 << 20
)

// ErrTooDeep reports nesting past MaxDepth.
var ErrTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

type parser struct {
	input     bytes.Buffer
	decoder   jsontext.Decoder
	open      []node // the children of the containers that are still open
	nodes     []node
	unescaped []byte
	wide      []span // the members of objects that need sorting
	length    uint32
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// Parse reads one JSON value. A repeated key is an error, because readers differ on which one counts.
func Parse(text string) (*Document, error) {
	if len(text) > maxBytes {
		return nil, errors.New("larger than 1 GiB")
	}
	p := parsers.Get().(*parser)
	if len(text) <= maxPooledBytes {
		defer parsers.Put(p)
	}
	p.input.Reset()
	p.input.WriteString(text)
	p.decoder.Reset(&p.input)
	p.open, p.nodes, p.unescaped, p.wide, p.length = p.open[:0], p.nodes[:0], p.unescaped[:0], p.wide[:0], uint32(len(text))

	root, err := p.value()
	if err != nil {
		return nil, err
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON value")
	}
	p.nodes = append(p.nodes, root)
	document := &Document{text: text, unescaped: string(p.unescaped), nodes: slices.Clone(p.nodes)}
	for _, members := range p.wide {
		slices.SortFunc(document.nodes[members.start:members.end], func(a, b node) int {
			return strings.Compare(document.slice(a.key), document.slice(b.key))
		})
	}
	return document, nil
}

func (p *parser) value() (node, error) {
	switch p.decoder.PeekKind() {
	case '{':
		return p.container(Object, '}')
	case '[':
		return p.container(Array, ']')
	}
	raw, err := p.decoder.ReadValue()
	if err != nil {
		return node{}, err
	}
	switch raw[0] {
	case '"':
		body, err := p.unquote(raw)
		return node{kind: String, body: body}, err
	case 'n':
		return node{kind: Null}, nil
	case 't':
		return node{kind: Bool, body: spanOfBits(1)}, nil
	case 'f':
		return node{kind: Bool}, nil
	}
	return number(raw)
}

func (p *parser) container(kind Kind, closer jsontext.Kind) (node, error) {
	if p.decoder.StackDepth() >= MaxDepth {
		return node{}, ErrTooDeep
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return node{}, err
	}
	first := len(p.open)
	for p.decoder.PeekKind() != closer {
		var key span
		if kind == Object {
			raw, err := p.decoder.ReadValue()
			if err != nil {
				return node{}, err
			}
			if key, err = p.unquote(raw); err != nil {
				return node{}, err
			}
		}
		child, err := p.value()
		if err != nil {
			return node{}, err
		}
		child.key = key
		p.open = append(p.open, child)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return node{}, err
	}
	children := span{uint32(len(p.nodes)), uint32(len(p.nodes) + len(p.open) - first)}
	p.nodes = append(p.nodes, p.open[first:]...)
	p.open = p.open[:first]
	if kind == Object && children.end-children.start > linearSearchLimit {
		p.wide = append(p.wide, children)
	}
	return node{kind: kind, body: children}, nil
}

// unquote locates the string that was just read, and copies it only if it has escapes.
func (p *parser) unquote(raw jsontext.Value) (span, error) {
	if bytes.IndexByte(raw, '\\') < 0 {
		end := uint32(p.decoder.InputOffset())
		return span{end - uint32(len(raw)) + 1, end - 1}, nil
	}
	start := p.length + uint32(len(p.unescaped))
	var err error
	p.unescaped, err = jsontext.AppendUnquote(p.unescaped, raw)
	return span{start, p.length + uint32(len(p.unescaped))}, err
}

// number reads as Kubernetes does: an int64 where the text is one, else a float64.
func number(raw jsontext.Value) (node, error) {
	if integer, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return node{kind: Int, body: spanOfBits(uint64(integer))}, nil
	}
	float, err := strconv.ParseFloat(string(raw), 64)
	if err != nil {
		return node{}, errors.New("a number is out of range")
	}
	return node{kind: Float, body: spanOfBits(math.Float64bits(float))}, nil
}
