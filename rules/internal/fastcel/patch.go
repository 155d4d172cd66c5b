package fastcel

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// PatchOptions say how a mutation's result is written.
type PatchOptions struct {
	// Lenient allows what Kubernetes cannot convert in an initializer: a list or a map that the expression built inside another.
	Lenient bool
	// MaxBytes stops a result that repeats a large value.
	MaxBytes int
}

// Patch writes the result of a mutation's expression as JSON: an apply configuration, or a list of
// operations. It fails unless Kubernetes' patchers would take the result for the same data.
func (v Value) Patch(options PatchOptions) (string, error) {
	const usualBytes = 256
	w := &patchWriter{PatchOptions: options, text: make([]byte, 0, usualBytes)}
	if items, isList := v.items(); isList {
		w.inOperations = true
		w.list(items, w.operation)
	} else {
		w.value(v, placement{})
	}
	return string(w.text), w.err
}

type patchWriter struct {
	PatchOptions
	inOperations bool
	text         []byte
	err          error
}

// placement is where a value stands in the innermost initializer, if there is one.
type placement struct {
	typeName, field string
	// inContainer says that a list or a map lies between. Kubernetes converts nothing further below that.
	inContainer bool
}

func (w *patchWriter) refuse(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

func (w *patchWriter) value(v Value, at placement) {
	if len(w.text) > w.MaxBytes && w.err == nil {
		w.err = jsondoc.ErrTooLarge
	}
	if w.err != nil {
		return
	}
	if text, isText := v.text(); isText {
		w.string(text)
		return
	}
	switch boxed := v.boxed.(type) {
	case nil:
		w.checkJSON(v.json, at)
		w.text = v.json.AppendJSON(w.text)
	case types.Bool:
		w.text = strconv.AppendBool(w.text, bool(boxed))
	case types.Int:
		w.checkInt(int64(boxed))
		w.text = strconv.AppendInt(w.text, int64(boxed), 10)
	case types.Double:
		if math.IsNaN(float64(boxed)) || math.IsInf(float64(boxed), 0) {
			w.refuse("%v is no JSON number", boxed)
		}
		w.text = jsontext.AppendFloat(w.text, float64(boxed), 64)
	case types.Null:
		w.checkJSON(jsondoc.Value{}, at)
		w.text = append(w.text, "null"...)
	case *object:
		w.checkName(boxed.name, at)
		w.members(boxed.fields, boxed.values, func(key string) placement { return placement{typeName: boxed.name, field: key} })
	case *dynamic.ObjectVal:
		w.foreignObject(boxed, at)
	default:
		w.container(v, at)
	}
}

func (w *patchWriter) string(text string) {
	if !utf8.ValidString(text) {
		w.refuse("a string is not UTF-8")
	}
	w.text = jsondoc.AppendString(w.text, text)
}

// checkInt refuses what an operation would round.
func (w *patchWriter) checkInt(n int64) {
	const exactInFloat = 1 << 53
	if w.inOperations && (n >= exactInFloat || n <= -exactInFloat) {
		w.refuse("an integer is too large")
	}
}

func (w *patchWriter) checkJSON(v jsondoc.Value, at placement) {
	if w.checkInt(v.Int()); !v.IsSet() && at.typeName != "" {
		w.refuse("%s.%s holds a null", at.typeName, at.field)
	}
	for _, child := range v.Children() {
		w.checkJSON(child, at)
	}
}

// checkName holds an initializer's type against the path that leads to it.
func (w *patchWriter) checkName(name string, at placement) {
	parent, field := name[:max(0, strings.LastIndexByte(name, '.'))], name[strings.LastIndexByte(name, '.')+1:]
	if name == mutation.JSONPatchTypeName || at.typeName != "" && (parent != at.typeName || field != at.field) {
		w.refuse("unexpected type name %q, expected %q", name, at.typeName+"."+at.field)
	}
}

// foreignObject is the reference evaluator's. It shows its fields only as Kubernetes converts them.
func (w *patchWriter) foreignObject(built *dynamic.ObjectVal, at placement) {
	name := built.Type().TypeName()
	w.checkName(name, at)
	fields, converted := built.Value().(map[string]any)
	if err := built.CheckTypeNamesMatchFieldPathNames(); err != nil || !converted {
		w.err = errors.Join(err, fmt.Errorf("%s cannot be converted", name))
		return
	}
	w.container(Of(types.DefaultTypeAdapter.NativeToValue(fields)), placement{typeName: name, inContainer: true})
}

func (w *patchWriter) container(v Value, at placement) {
	if at.inContainer && at.typeName != "" && !w.Lenient && v.isBuilt() {
		w.refuse("%s.%s holds a list or a map inside another", at.typeName, at.field)
	}
	at.inContainer = true
	if items, isList := v.items(); isList {
		w.list(items, func(item Value) { w.value(item, at) })
		return
	}
	entries, isMap := v.boxed.(traits.Mapper)
	if !isMap {
		w.refuse("a value is not of a type that JSON has")
		return
	}
	var keys []string
	var values []Value
	for iterator := entries.Iterator(); iterator.HasNext() == types.True; {
		key := iterator.Next()
		text, isText := key.(types.String)
		if keys, values = append(keys, string(text)), append(values, Of(entries.Get(key))); !isText || values[len(values)-1].failed() {
			w.refuse("a map has a key that is no string, or a value that is not of a type that JSON has")
		}
	}
	w.members(keys, values, func(string) placement { return at })
}

// isBuilt reports whether a list or a map holds CEL's values, and not plain data.
func (v Value) isBuilt() bool {
	if foreign, isForeign := v.boxed.(ref.Val); isForeign {
		switch foreign.Value().(type) {
		case []any, map[string]any:
			return false
		}
	}
	return true
}

// IsList reports whether a result is a list that the expression built, as one of operations must be.
func (v Value) IsList() bool {
	_, isList := v.items()
	return isList
}

func (v Value) items() (items []Value, isList bool) {
	switch boxed := v.boxed.(type) {
	case *list:
		return boxed.items, true
	case traits.Lister:
		for iterator := boxed.Iterator(); iterator.HasNext() == types.True; {
			items = append(items, Of(iterator.Next()))
		}
		return items, true
	default:
		return nil, false
	}
}

func (w *patchWriter) list(items []Value, write func(item Value)) {
	w.text = append(w.text, '[')
	for i, item := range items {
		if item.failed() {
			w.refuse("a list holds an error")
		}
		if i > 0 {
			w.text = append(w.text, ',')
		}
		write(item)
	}
	w.text = append(w.text, ']')
}

// members goes by key, so that both evaluators give one text. It leaves out the zero Value.
func (w *patchWriter) members(keys []string, values []Value, placeOf func(key string) placement) {
	const usualMembers = 8
	order := make([]int, 0, usualMembers)
	for i := range keys {
		if !values[i].failed() {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return strings.Compare(keys[a], keys[b]) })
	w.text = append(w.text, '{')
	for n, i := range order {
		if n > 0 {
			w.text = append(w.text, ',')
		}
		w.string(keys[i])
		w.text = append(w.text, ':')
		w.value(values[i], placeOf(keys[i]))
	}
	w.text = append(w.text, '}')
}

func (w *patchWriter) operation(v Value) {
	built, isOwn := v.boxed.(*object)
	if foreign, isForeign := v.boxed.(*mutation.JSONPatchVal); isForeign {
		values := []Value{textValue(foreign.Op), textValue(foreign.Path), textValue(foreign.From), {boxed: foreign.Val}}
		built = &object{&objectType{fields: operationFields}, values}
	} else if !isOwn || !built.isOperation() {
		w.refuse("an item is no JSONPatch")
		return
	}
	for i, value := range built.values {
		// Kubernetes quotes these as Go does, which for other characters is not JSON.
		if text, _ := value.text(); built.fields[i] != operationValue && strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
			w.refuse("a path has a character that cannot be printed")
		}
	}
	w.members(built.fields, built.values, func(string) placement { return placement{} })
}
