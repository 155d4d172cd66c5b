package defaults

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// writer compares what a partial decoded, now with defaults, to the JSON that it came from, and puts
// each difference in a draft. It keeps the fields that the Go type lacks.
type writer struct {
	*partial
	// draft is nil where only differs is wanted.
	draft   *jsondoc.Draft
	differs bool
	path    []step
}

// step is a list's index, or else a key.
type step struct {
	key   string
	index int
}

const noIndex = -1

func (w *writer) write(e Edit, typed reflect.Value, sparse bool) {
	if typed.Kind() == reflect.Pointer && !typed.IsNil() {
		typed = typed.Elem()
	}
	switch kind := e.After.Kind(); {
	case typed.Kind() == reflect.Pointer, kind <= jsondoc.Null:
		w.replace(e.After, typed)
	case shapeOf(typed.Type()).isScalar():
		if !isSameScalar(e.After, typed) {
			w.replace(e.After, typed)
		}
	case typed.Kind() == reflect.Struct:
		w.writeStruct(e, typed)
	case typed.Kind() == reflect.Map:
		w.writeMap(e, typed)
	case !sparse && typed.Len() != e.After.Len():
		w.replace(e.After, typed)
	default:
		decoded := 0
		for i := range e.After.Len() {
			if item := e.child(i); !item.isLeftOut(sparse) {
				w.writeAt(step{index: i}, item, typed.Index(decoded), false)
				decoded++
			}
		}
	}
}

func (w *writer) writeAt(at step, e Edit, typed reflect.Value, sparse bool) {
	w.path = append(w.path, at)
	if typed.IsValid() {
		w.write(e, typed, sparse)
	} else {
		w.set(jsondoc.Value{})
	}
	w.path = w.path[:len(w.path)-1]
}

func (w *writer) writeStruct(e Edit, typed reflect.Value) {
	s := shapeOf(typed.Type())
	for i := range s.members {
		m := &s.members[i]
		field, value := typed.FieldByIndex(m.index), e.After.Named(m.name)
		omitted := m.omits(field)
		if omitted && value.Kind() == jsondoc.Absent {
			continue
		}
		edit, sparse := Edit{e.Before.Named(m.name), value}, w.isSparse(s, m)
		switch {
		case edit.isLeftOut(sparse):
		case omitted && (!sparse || value.Len() == 0):
			w.writeAt(step{m.key, noIndex}, edit, reflect.Value{}, false)
		default:
			w.writeAt(step{m.key, noIndex}, edit, field, sparse)
		}
	}
}

// omits follows encoding/json.
func (m *member) omits(field reflect.Value) bool {
	switch field.Kind() {
	case reflect.Slice, reflect.Map:
		return m.omitEmpty && field.Len() == 0 || m.omitZero && field.IsNil()
	case reflect.Struct:
		if !m.omitZero {
			return false
		}
		if custom, isCustom := field.Addr().Interface().(interface{ IsZero() bool }); isCustom {
			return custom.IsZero()
		}
		return field.IsZero()
	default:
		return (m.omitEmpty || m.omitZero) && field.IsZero()
	}
}

// writeMap goes by key, so that added members come in one order. No default removes one.
func (w *writer) writeMap(e Edit, typed reflect.Value) {
	keys, element := typed.MapKeys(), reflect.New(typed.Type().Elem()).Elem()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	for _, key := range keys {
		element.Set(typed.MapIndex(key))
		w.writeAt(step{key.String(), noIndex}, e.member(jsondoc.NameOf(key.String())), element, false)
	}
}

// isSameScalar spares the usual scalars their encoding. It may be false of equal ones.
func isSameScalar(value jsondoc.Value, typed reflect.Value) bool {
	switch {
	case typed.Kind() == reflect.String:
		return value.Text() == typed.String()
	case typed.Kind() == reflect.Bool:
		return value.Bool() == typed.Bool()
	case typed.CanInt():
		return value.Int() == typed.Int()
	}
	quantity, isQuantity := typed.Addr().Interface().(*resource.Quantity)
	return isQuantity && value.Text() == quantity.String()
}

func (w *writer) replace(value jsondoc.Value, typed reflect.Value) {
	if encoded := encode(typed.Addr().Interface()); !encoded.Equal(value) {
		w.set(encoded)
	}
}

// encode is for what was decoded from JSON, and so cannot fail.
func encode(value any) jsondoc.Value {
	text, _ := json.Marshal(value)
	document, _ := jsondoc.Parse(string(text))
	return document.Root()
}

func (w *writer) set(value jsondoc.Value) {
	if w.differs = true; w.draft == nil {
		return
	}
	at := w.draft
	for _, step := range w.path {
		if step.index == noIndex {
			at = at.Member(step.key)
		} else {
			at = at.Item(step.index)
		}
	}
	at.Set(value)
}
