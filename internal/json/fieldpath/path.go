// Package fieldpath reads paths such as spec.rules[*].host and metadata.labels[example.com/a].
package fieldpath

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Wildcard is the step that visits every item of a list or member of a map.
const Wildcard = "*"

// Path is a list of steps: keys, list indexes in decimal, or Wildcard.
type Path []string

// Parse splits a path at dots and brackets. A key that holds a dot goes in brackets, quoted or not.
func Parse(text string) (Path, error) {
	var path Path
	for rest := text; ; {
		var step string
		if inside, bracketed := strings.CutPrefix(rest, "["); bracketed {
			var closed bool
			if step, rest, closed = strings.Cut(inside, "]"); !closed {
				return nil, fmt.Errorf("path %q has an unclosed bracket", text)
			}
			step = strings.Trim(step, `"'`)
		} else {
			end := strings.IndexAny(rest+".", ".[")
			step, rest = rest[:end], rest[end:]
		}
		if step == "" {
			return nil, fmt.Errorf("path %q has an empty step", text)
		}
		path = append(path, step)
		switch {
		case rest == "":
			return path, nil
		case rest[0] == '.':
			rest = rest[1:]
		case rest[0] != '[':
			return nil, fmt.Errorf("path %q lacks a dot after a bracket", text)
		}
	}
}

// Get returns the one value at a path that has no wildcard.
func (p Path) Get(root jsondoc.Value) jsondoc.Value {
	for _, step := range p {
		root = child(root, step)
	}
	return root
}

// Visit calls visit for each value that is set at the path, with its concrete path.
func (p Path) Visit(root jsondoc.Value, visit func(field string, value jsondoc.Value)) {
	p.visit(root, "", visit)
}

// Expand lists the paths without wildcards at which Visit finds a value, in its order.
func (p Path) Expand(root jsondoc.Value) (found []Path) {
	wildcard := slices.Index(p, Wildcard)
	if wildcard < 0 {
		if p.Get(root).IsSet() {
			return []Path{p}
		}
		return nil
	}
	parent := p[:wildcard].Get(root)
	for i, item := range parent.Children() {
		for _, below := range p[wildcard+1:].Expand(item) {
			found = append(found, slices.Concat(p[:wildcard], Path{Step(parent, i)}, below))
		}
	}
	return found
}

// Step names a list's item or a map's member by its position.
func Step(parent jsondoc.Value, position int) string {
	if parent.Kind() == jsondoc.Array {
		return strconv.Itoa(position)
	}
	return parent.At(position).Key()
}

// Field spells a path without wildcards as Visit does.
func (p Path) Field(root jsondoc.Value) (field string) {
	for _, step := range p {
		field, root = extend(field, root, step), child(root, step)
	}
	return field
}

// Overlaps reports whether one of two paths can lead to the other's value, or into it.
func (p Path) Overlaps(other Path) bool {
	for i := range min(len(p), len(other)) {
		if p[i] != other[i] && p[i] != Wildcard && other[i] != Wildcard {
			return false
		}
	}
	return true
}

// Scalars returns the text of each string, number and boolean at the path.
func (p Path) Scalars(root jsondoc.Value) []string {
	var texts []string
	p.Visit(root, func(_ string, value jsondoc.Value) {
		if text, isScalar := value.ScalarText(); isScalar {
			texts = append(texts, text)
		}
	})
	return texts
}

func (p Path) visit(value jsondoc.Value, field string, visit func(string, jsondoc.Value)) {
	switch {
	case !value.IsSet():
	case len(p) == 0:
		visit(field, value)
	case p[0] != Wildcard:
		p[1:].visit(child(value, p[0]), extend(field, value, p[0]), visit)
	default:
		for i, item := range value.Children() {
			p[1:].visit(item, extend(field, value, Step(value, i)), visit)
		}
	}
}

func child(parent jsondoc.Value, step string) jsondoc.Value {
	if parent.Kind() != jsondoc.Array {
		return parent.Member(step)
	}
	index, err := strconv.Atoi(step)
	if err != nil {
		return jsondoc.Value{}
	}
	return parent.At(index)
}

func extend(field string, parent jsondoc.Value, step string) string {
	switch {
	case parent.Kind() == jsondoc.Array || strings.ContainsAny(step, "./"):
		return field + "[" + step + "]"
	case field == "":
		return step
	default:
		return field + "." + step
	}
}
