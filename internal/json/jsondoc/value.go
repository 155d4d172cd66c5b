package jsondoc

import (
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a value.
type Kind uint8

// The kinds. Absent is that of the zero Value.
const (
	Absent Kind = iota
	Null
	Bool
	Int
	Float
	String
	Array
	Object
)

// Value is a place in a document. Reading it as the wrong kind gives a zero result, so reads chain.
type Value struct {
	document *Document
	node     *node
}

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.node == nil {
		return Absent
	}
	return v.node.kind
}

// IsSet reports whether the value is present and not null.
func (v Value) IsSet() bool { return v.Kind() > Null }

// Bool returns a boolean.
func (v Value) Bool() bool { return v.Kind() == Bool && v.node.body.end != 0 }

// Int returns an integer.
func (v Value) Int() int64 {
	if v.Kind() != Int {
		return 0
	}
	return int64(v.node.body.bits())
}

// Float returns a number that is not written as an int64.
func (v Value) Float() float64 {
	if v.Kind() != Float {
		return 0
	}
	return math.Float64frombits(v.node.body.bits())
}

// Text returns a string. It shares the document's memory: clone it to keep it for long.
func (v Value) Text() string {
	if v.Kind() != String {
		return ""
	}
	return v.document.slice(v.node.body)
}

// ScalarText returns a string as it is, and a number or boolean as JSON spells it.
func (v Value) ScalarText() (string, bool) {
	switch v.Kind() {
	case String:
		return v.Text(), true
	case Int:
		return strconv.FormatInt(v.Int(), 10), true
	case Float:
		return strconv.FormatFloat(v.Float(), 'f', -1, 64), true
	case Bool:
		return strconv.FormatBool(v.Bool()), true
	default:
		return "", false
	}
}

func (v Value) children() []node {
	if v.Kind() < Array {
		return nil
	}
	return v.document.block(v.node.body)
}

// Len counts an array's items or an object's members.
func (v Value) Len() int { return len(v.children()) }

// At returns an array's item or an object's member by position. Members are in no promised order.
func (v Value) At(index int) Value {
	children := v.children()
	if index < 0 || index >= len(children) {
		return Value{}
	}
	return Value{v.document, &children[index]}
}

// Key returns the name under which the value stands in its object.
func (v Value) Key() string {
	if v.node == nil {
		return ""
	}
	return v.document.slice(v.node.key)
}

// Children yields an array's items or an object's members, with their positions.
func (v Value) Children() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		children := v.children()
		for i := range children {
			if !yield(i, Value{v.document, &children[i]}) {
				return
			}
		}
	}
}

// Name is a key that is ready to be looked up many times.
type Name struct {
	text string
	tag  uint16
}

// NameOf prepares a key.
func NameOf(key string) Name { return Name{key, tagOf(key)} }

// Member returns the value that an object has under key.
func (v Value) Member(key string) Value { return v.Named(NameOf(key)) }

// Named is Member for a prepared key.
func (v Value) Named(name Name) Value {
	if v.Kind() != Object {
		return Value{}
	}
	members := v.document.block(v.node.body)
	if len(members) > linearSearchLimit {
		return v.At(v.document.bisect(members, name.text))
	}
	for i := range members {
		if member := &members[i]; member.tag == name.tag && v.document.slice(member.key) == name.text {
			return Value{v.document, member}
		}
	}
	return Value{}
}

// bisect gives -1 for a key that is not there.
func (d *Document) bisect(members []node, key string) int {
	i, found := slices.BinarySearchFunc(members, key, func(member node, key string) int { return strings.Compare(d.slice(member.key), key) })
	if !found {
		return -1
	}
	return i
}

// Twin returns the member with the key of another object's member, which stands at the given position there.
// It is quick when both objects have their members in one order, as after most edits.
func (v Value) Twin(position int, member Value) Value {
	name := Name{member.Key(), member.node.tag}
	if guess := v.At(position); v.Kind() == Object && guess.node != nil && guess.node.tag == name.tag && guess.Key() == name.text {
		return guess
	}
	return v.Named(name)
}

// Get descends through nested objects.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		v = v.Member(key)
	}
	return v
}

// Shares reports whether two values are equal at a glance: as scalars, or because an edited document
// has the other's children. Containers that were parsed apart share nothing.
func (v Value) Shares(other Value) bool {
	switch kind := v.Kind(); {
	case kind != other.Kind():
		return false
	case kind == String:
		return v.Text() == other.Text()
	case kind >= Array:
		own, others := v.children(), other.children()
		return len(own) == len(others) && (len(own) == 0 || &own[0] == &others[0])
	default:
		return kind <= Null || v.node.body == other.node.body
	}
}

// Equal reports whether two values hold the same data, whatever the order of their members.
func (v Value) Equal(other Value) bool {
	if v.Shares(other) {
		return true
	}
	if v.Kind() < Array || v.Kind() != other.Kind() || v.Len() != other.Len() {
		return false
	}
	for i, child := range v.Children() {
		twin := other.At(i)
		if v.Kind() == Object {
			twin = other.Twin(i, child)
		}
		if !child.Equal(twin) {
			return false
		}
	}
	return true
}

// Untyped copies the value into the maps, slices and scalars of an unstructured object.
func (v Value) Untyped() any {
	switch v.Kind() {
	case Bool:
		return v.Bool()
	case Int:
		return v.Int()
	case Float:
		return v.Float()
	case String:
		return v.Text()
	case Array:
		items := make([]any, v.Len())
		for i, item := range v.Children() {
			items[i] = item.Untyped()
		}
		return items
	case Object:
		members := make(map[string]any, v.Len())
		for _, member := range v.Children() {
			members[member.Key()] = member.Untyped()
		}
		return members
	default:
		return nil
	}
}

// StringMap copies an object of strings, such as labels. It is nil for any other kind.
func (v Value) StringMap() map[string]string {
	if v.Kind() != Object {
		return nil
	}
	pairs := make(map[string]string, v.Len())
	for _, member := range v.Children() {
		pairs[member.Key()] = member.Text()
	}
	return pairs
}
