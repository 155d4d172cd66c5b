package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const maxDuplicates = 100

// outline is a value's keys and lines, without its content.
type outline struct {
	key  string
	line int
	// textLine is where a block scalar's text begins, if each of its lines is one of the file.
	textLine int
	// children are a list's items in order, or a map's members sorted by key.
	children []outline
	isList   bool
	repeated bool
	// merged marks a member that came from a "<<" key, which the map may override without repeating itself.
	merged bool
}

func (o *outline) child(step string) *outline {
	if o == nil {
		return nil
	}
	if o.isList {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(o.children) {
			return &o.children[i]
		}
		return nil
	}
	if i, found := slices.BinarySearchFunc(o.children, step, func(member outline, key string) int {
		return strings.Compare(member.key, key)
	}); found {
		return &o.children[i]
	}
	return nil
}

// lastOfEachKey sorts a map's members, given in the order written, and keeps those whose values count.
func lastOfEachKey(members []outline) []outline {
	slices.SortStableFunc(members, func(a, b outline) int { return strings.Compare(a.key, b.key) })
	kept, written := members[:0], 0
	for i, member := range members {
		if !member.merged {
			written++
		}
		if i+1 == len(members) || members[i+1].key != member.key {
			member.repeated = member.repeated || written > 1
			kept, written = append(kept, member), 0
		}
	}
	return kept
}

func (o *outline) duplicates() []Duplicate {
	found := o.appendDuplicates(nil, make([]byte, 0, 128))
	slices.SortStableFunc(found, func(a, b Duplicate) int { return cmp.Compare(a.Line, b.Line) })
	return found
}

func (o *outline) appendDuplicates(found []Duplicate, path []byte) []Duplicate {
	parent := len(path)
	for i := 0; i < len(o.children) && len(found) < maxDuplicates; i++ {
		child := &o.children[i]
		switch path = path[:parent]; {
		case o.isList:
			path = append(strconv.AppendInt(append(path, '['), int64(i), 10), ']')
		case strings.ContainsAny(child.key, "./"):
			path = append(append(append(path, '['), child.key...), ']')
		case parent == 0:
			path = append(path, child.key...)
		default:
			path = append(append(path, '.'), child.key...)
		}
		if child.repeated {
			found = append(found, Duplicate{Field: string(path), Line: child.line})
		}
		found = child.appendDuplicates(found, path)
	}
	return found
}
