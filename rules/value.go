package rules

import (
	"iter"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Value is a place in an Object. Reading it costs no copy, and reading it as the wrong type gives a
// zero result, so reads chain. The zero Value is absent.
type Value struct{ value jsondoc.Value }

// Get returns the value found by descending through keys.
func (o *Object) Get(keys ...string) Value { return Value{o.root().Get(keys...)} }

// Get returns the value found by descending through keys.
func (v Value) Get(keys ...string) Value { return Value{v.value.Get(keys...)} }

// IsSet reports whether the value is present and not null.
func (v Value) IsSet() bool { return v.value.IsSet() }

// Text returns a string, or "" for any other type.
func (v Value) Text() string { return v.value.Text() }

// Bool returns a boolean, and whether the value is one.
func (v Value) Bool() (value, ok bool) { return v.value.Bool(), v.value.Kind() == jsondoc.Bool }

// Int returns an integer, and whether the value is one.
func (v Value) Int() (value int64, ok bool) { return v.value.Int(), v.value.Kind() == jsondoc.Int }

// Float returns any number, and whether the value is one.
func (v Value) Float() (value float64, ok bool) {
	if whole, isInt := v.Int(); isInt {
		return float64(whole), true
	}
	return v.value.Float(), v.value.Kind() == jsondoc.Float
}

// Len counts a list's items or a map's members.
func (v Value) Len() int { return v.value.Len() }

// Items yields a list's items with their indexes.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for i, item := range v.value.Children() {
			if v.value.Kind() != jsondoc.Array || !yield(i, Value{item}) {
				return
			}
		}
	}
}

// Members yields a map's keys and values, in an order that depends on the object's text alone.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, member := range v.value.Children() {
			if v.value.Kind() != jsondoc.Object || !yield(member.Key(), Value{member}) {
				return
			}
		}
	}
}
