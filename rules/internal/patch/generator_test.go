package patch_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gavel-policy/gavel/rules/internal/patch"
)

// initializer is a struct's fields, which CEL writes as Object.path{...}.
type initializer map[string]any

// source is an expression to write as it is.
type source string

// generator draws from few values, so that keys meet.
type generator struct {
	*rand.Rand
	// atomics says whether apply configurations set atomic values more than now and then.
	atomics bool
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		} else if field.Anonymous {
			maps.Copy(fields, fieldsOf(field.Type))
		}
	}
	return fields
}

func direct(t reflect.Type) reflect.Type {
	if t != nil && t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

var (
	mergeKeys = []string{"name", "containerPort", "port", "protocol", "mountPath", "devicePath", "uid", "type", "ip", "topologyKey", "whenUnsatisfiable", "resourceName"}
	// likely are the fields that lead to most, and those that defaults depend on.
	likely  = strings.Fields("metadata labels spec template jobTemplate containers initContainers ports resources limits env hostNetwork image volumes parts strategy")
	mapKeys = []string{"cpu", "memory", "a/b", "~", "hugepages-2Mi"}
)

func (g generator) scalar(t reflect.Type) (_ any, isScalar bool) {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return pick[any](g, "1", "1000m", "1.5Gi", "0.0001", int64(2), 0.5), true
	case reflect.TypeFor[intstr.IntOrString]():
		return pick[any](g, int64(0), int64(80), "http", "50%"), true
	case reflect.TypeFor[metav1.Time]():
		return pick(g, "2026-01-02T03:04:05Z", "2026-01-02T03:04:05+02:00"), true
	case reflect.TypeFor[[]byte]():
		return pick(g, "", "c2VjcmV0"), true
	case reflect.TypeFor[metav1.FieldsV1]():
		return map[string]any{"f:a": "b"}, true
	}
	switch t.Kind() {
	case reflect.String:
		return pick(g, "a", "b", "c", "d", "e", "f:latest", "", "TCP", "RollingUpdate", "LoadBalancer", "é<\"\n"), true
	case reflect.Bool:
		return g.oneIn(2), true
	case reflect.Int32, reflect.Int64:
		return pick[int64](g, 0, 1, 2, 80, 443, -1), true
	case reflect.Float64:
		return pick(g, 0.5, 2, 1e21), true
	default:
		return nil, false
	}
}

// value makes data of a type. Its likelihood of having each field falls with depth.
func (g generator) value(t reflect.Type, depth int) any {
	t = direct(t)
	if scalar, isScalar := g.scalar(t); isScalar {
		return scalar
	}
	switch t.Kind() {
	case reflect.Interface:
		return g.value(pick(g, reflect.TypeFor[string](), reflect.TypeFor[int64](), reflect.TypeFor[[]string](), reflect.TypeFor[map[string]any]()), depth)
	case reflect.Slice:
		items := []any{}
		for range g.IntN(4) {
			items = append(items, g.value(t.Elem(), depth))
		}
		return items
	case reflect.Map:
		members := map[string]any{}
		for range g.IntN(3) {
			members[pick(g, mapKeys...)] = g.value(t.Elem(), depth)
		}
		// Past 32 members, a parsed object is sorted.
		for i := 0; i < 40 && t.Elem().Kind() == reflect.String && (i > 0 && !g.oneIn(40) || g.oneIn(20)); i++ {
			members["k"+strconv.Itoa(g.IntN(1000))] = "v"
		}
		return members
	}
	fields, members := fieldsOf(t), initializer{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains(mergeKeys, name) || slices.Contains(likely, name) && g.IntN(4) > 0 || g.oneIn(2+len(fields)/3+depth) {
			members[name] = g.value(fields[name], depth+1)
		}
	}
	return members
}

func (g generator) mistake() any {
	return pick[any](g, "x", int64(1), int64(1<<53+1), true, nil, []any{}, []any{[]any{"x"}}, map[string]any{}, map[string]any{"a": map[string]any{"b": "c"}},
		initializer{"unknown": "x"}, source("b'x'"), source("1u"), source("Object.wrong{}"), source("object.metadata"), source("optional.of('x')"))
}

// configuration makes an apply configuration that mostly fits, and mostly meets the live value.
func (g generator) configuration(t reflect.Type, merges patch.Type, live any, path string) any {
	t = direct(t)
	_, isScalar := g.scalar(t)
	switch {
	case g.oneIn(150):
		return g.mistake()
	case live != nil && path != "" && g.oneIn(15):
		return source(path)
	case isScalar || t.Kind() == reflect.Interface || t.Kind() == reflect.Map:
		return g.value(t, 4)
	case t.Kind() == reflect.Slice:
		existing, _ := live.([]any)
		items := []any{}
		for _, i := range g.Perm(len(existing) + 2) {
			switch {
			case g.oneIn(2):
			case i < len(existing):
				items = append(items, g.configuration(t.Elem(), merges.Item(), existing[i], step(path, strconv.Itoa(i))))
			default:
				items = append(items, g.configuration(t.Elem(), merges.Item(), nil, ""))
			}
		}
		return items
	}
	fields, members := fieldsOf(t), initializer{}
	existing, _ := live.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		isKey := slices.Contains(mergeKeys, name)
		switch {
		case merges.Member(name).IsAtomic() && !g.atomics && !g.oneIn(100):
		case isKey && existing != nil && !g.oneIn(10):
			if existing[name] != nil {
				members[name] = existing[name]
			}
		case isKey || slices.Contains(likely, name) && g.oneIn(2) || g.oneIn(4+len(fields)):
			members[name] = g.configuration(fields[name], merges.Member(name), existing[name], step(path, strconv.Quote(name)))
		}
	}
	return members
}

func step(path, index string) string {
	if path == "" {
		return ""
	}
	return path + "[" + index + "]"
}

// pointer picks a path that is in the live value, or just beside it.
func (g generator) pointer(t reflect.Type, live any) (path string, at reflect.Type, value any) {
	for path == "" || !g.oneIn(4) {
		var next string
		switch container := live.(type) {
		case []any:
			index := g.IntN(len(container) + 1)
			if next, live, t = strconv.Itoa(index), nil, elementOf(t, ""); index < len(container) {
				live = container[index]
			} else if !g.oneIn(4) {
				next = pick(g, "-", "-", "-", "-", "-", "-", "-1", "+0", "x")
			}
		case map[string]any:
			names := slices.Sorted(maps.Keys(container))
			if t = direct(t); len(names) == 0 || g.oneIn(4) {
				if names = mapKeys; t != nil && t.Kind() == reflect.Struct && !g.oneIn(20) {
					names = append(slices.Sorted(maps.Keys(fieldsOf(t))), "unknown")
				}
			}
			if next = pick(g, names...); slices.Contains(names, "spec") && !g.oneIn(4) {
				next = "spec"
			}
			live, t = container[next], elementOf(t, next)
		default:
			if path != "" && !g.oneIn(50) {
				return path, t, live
			}
			next = "below"
		}
		path += "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(next)
	}
	return path, t, live
}

func elementOf(t reflect.Type, key string) reflect.Type {
	switch t = direct(t); {
	case t == nil || t.Kind() == reflect.Interface:
		return t
	case t.Kind() == reflect.Struct:
		return fieldsOf(t)[key]
	case t.Kind() == reflect.Map, t.Kind() == reflect.Slice:
		return t.Elem()
	default:
		return nil
	}
}

func (g generator) operations(t reflect.Type, live any) string {
	var operations []string
	for range g.IntN(4) {
		path, at, existing := g.pointer(t, live)
		op, value := pick(g, "add", "add", "add", "replace", "replace", "remove", "test", "copy", "move"), g.mistake()
		if op == "test" && !g.oneIn(3) {
			value = existing
		} else if at != nil && !g.oneIn(30) {
			value = g.value(at, 4)
		}
		argument := ", value: " + g.cel(value, "Object.any")
		if op == "copy" || op == "move" {
			// A value of another type would seldom fit.
			from, fromType, _ := g.pointer(t, live)
			for tries := 0; fromType != at && tries < 30; tries++ {
				from, fromType, _ = g.pointer(t, live)
			}
			argument = ", from: " + strconv.Quote(from)
		} else if op == "remove" || g.oneIn(100) {
			argument = ""
		}
		operations = append(operations, fmt.Sprintf("JSONPatch{op: %q, path: %q%s}", op, path, argument))
	}
	if len(operations) == 0 {
		return "[JSONPatch{}].filter(none, false)"
	}
	return g.list(operations)
}

// list builds one in each of the ways that cel-go represents differently.
func (g generator) list(items []string) string {
	literal := func(items []string) string { return "[" + strings.Join(items, ", ") + "]" }
	switch seam := g.IntN(len(items) + 1); g.IntN(8) {
	case 0:
		return "(" + literal(items[:seam]) + " + " + literal(items[seam:]) + ")"
	case 1:
		return literal(items) + ".map(each, each)"
	default:
		return literal(items)
	}
}

func (g generator) cel(value any, typeName string) string {
	var parts []string
	switch value := value.(type) {
	case source:
		return string(value)
	case initializer:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			// CEL reserves these words.
			if name == "namespace" || name == "in" || name == "continue" {
				continue
			}
			switch field := g.cel(value[name], typeName+"."+name); g.IntN(20) {
			case 0:
				parts = append(parts, fmt.Sprintf("?%s: optional.of(%s)", name, field))
			case 1:
				parts = append(parts, fmt.Sprintf("?%s: object.?nothing.optMap(x, %s)", name, field))
			default:
				parts = append(parts, name+": "+field)
			}
		}
		return typeName + "{" + strings.Join(parts, ", ") + "}"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, fmt.Sprintf("%q: dyn(%s)", key, g.cel(value[key], typeName)))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, "dyn("+g.cel(item, typeName)+")")
		}
		return g.list(parts)
	case float64:
		return strconv.FormatFloat(value, 'e', -1, 64)
	default:
		text, _ := json.Marshal(value)
		return string(text)
	}
}
