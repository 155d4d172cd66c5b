package jsondoc

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON writes the value with no spaces, and its members in order of key. An absent one is null.
func (v Value) AppendJSON(text []byte) []byte {
	switch v.Kind() {
	case Bool:
		return strconv.AppendBool(text, v.Bool())
	case Int:
		return strconv.AppendInt(text, v.Int(), 10)
	case Float:
		return jsontext.AppendFloat(text, v.Float(), 64)
	case String:
		return AppendString(text, v.Text())
	case Array:
		text = append(text, '[')
		for i, item := range v.Children() {
			if i > 0 {
				text = append(text, ',')
			}
			text = item.AppendJSON(text)
		}
		return append(text, ']')
	case Object:
		return v.appendMembers(text)
	default:
		return append(text, "null"...)
	}
}

func (v Value) appendMembers(text []byte) []byte {
	const usualMembers = 16
	members := make([]Value, 0, usualMembers)
	for _, member := range v.Children() {
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Value) int { return strings.Compare(a.Key(), b.Key()) })
	text = append(text, '{')
	for i, member := range members {
		if i > 0 {
			text = append(text, ',')
		}
		text = member.AppendJSON(append(AppendString(text, member.Key()), ':'))
	}
	return append(text, '}')
}

// AppendString writes a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(text []byte, content string) []byte {
	text, _ = jsontext.AppendQuote(text, content)
	return text
}

// Size is the length of the value as JSON, but for escapes. It reads all of the value.
func (v Value) Size() int {
	size, _ := v.measure()
	return size
}

// measure also tells how many levels of containers the value has.
func (v Value) measure() (size, height int) {
	switch v.Kind() {
	case String:
		return len(`""`) + len(v.Text()), 0
	case Array, Object:
		size = len("[]")
		for i, child := range v.Children() {
			childSize, childHeight := child.measure()
			size, height = size+min(i, len(","))+childSize, max(height, childHeight)
			if v.Kind() == Object {
				size += len(`"":`) + len(child.Key())
			}
		}
		return size, height + 1
	default:
		var digits [32]byte
		return len(v.AppendJSON(digits[:0])), 0
	}
}
