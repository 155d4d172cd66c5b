// Package strictjson decodes configuration, and names every field that does not belong.
package strictjson

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// Decode fills the struct that into points to, keeping what it holds where the value is silent.
// Each unknown field and each value of the wrong type is an error at its own path below root.
func Decode[T any](value jsondoc.Value, into *T, root *field.Path) field.ErrorList {
	errs := check(value, reflect.TypeFor[T](), root)
	if err := unmarshal(value, into); err != nil && len(errs) == 0 {
		return field.ErrorList{Mistake(root, err.Error())}
	}
	return errs
}

// Mistake is an error whose detail says everything, so that Describe adds nothing to it.
func Mistake(path *field.Path, detail string) *field.Error {
	return field.TypeInvalid(path, field.OmitValueType{}, detail)
}

// Describe words an error as "path: what is wrong".
func Describe(err *field.Error) string {
	text := err.ErrorBody()
	if _, omitted := err.BadValue.(field.OmitValueType); omitted && err.Type == field.ErrorTypeTypeInvalid {
		text = err.Detail
	}
	// A nil path prints as "<nil>".
	if err.Field == "" || err.Field == (*field.Path)(nil).String() {
		return text
	}
	return err.Field + ": " + text
}

func unmarshal(value jsondoc.Value, into any) error {
	text, err := json.Marshal(value.Untyped())
	if err != nil {
		return err
	}
	return kjson.Unmarshal(text, into)
}

func check(value jsondoc.Value, target reflect.Type, path *field.Path) (errs field.ErrorList) {
	for target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	decodesItself := reflect.PointerTo(target).Implements(reflect.TypeFor[json.Unmarshaler]())
	switch {
	case !value.IsSet():
	case !decodesItself && target.Kind() == reflect.Struct && value.Kind() == jsondoc.Object:
		return checkFields(value, target, path)
	case !decodesItself && target.Kind() == reflect.Map && value.Kind() == jsondoc.Object:
		for _, member := range value.Children() {
			errs = append(errs, check(member, target.Elem(), path.Key(member.Key()))...)
		}
	case !decodesItself && target.Kind() == reflect.Slice && value.Kind() == jsondoc.Array:
		for i, item := range value.Children() {
			errs = append(errs, check(item, target.Elem(), path.Index(i))...)
		}
	default:
		if err := unmarshal(value, reflect.New(target).Interface()); err != nil {
			detail := err.Error()
			if !decodesItself {
				detail = fmt.Sprintf("must be %s, not %s", wanted(target), kindNames[value.Kind()])
			}
			errs = append(errs, Mistake(path, detail))
		}
	}
	return errs
}

func checkFields(value jsondoc.Value, target reflect.Type, path *field.Path) (errs field.ErrorList) {
	known := map[string]reflect.Type{}
	collectFields(target, known)
	for _, member := range value.Children() {
		name := member.Key()
		if fieldType, found := known[name]; found {
			errs = append(errs, check(member, fieldType, path.Child(name))...)
			continue
		}
		hint := suggest.Hint(name, slices.Collect(maps.Keys(known)))
		errs = append(errs, Mistake(path.Child(name), fmt.Sprintf("unknown field %q%s", name, hint)))
	}
	return errs
}

func collectFields(target reflect.Type, known map[string]reflect.Type) {
	for structField := range target.Fields() {
		name, _, _ := strings.Cut(structField.Tag.Get("json"), ",")
		switch {
		case name == "" && structField.Anonymous && structField.Type.Kind() == reflect.Struct:
			collectFields(structField.Type, known)
		case name == "-" || !structField.IsExported():
		case name == "":
			known[structField.Name] = structField.Type
		default:
			known[name] = structField.Type
		}
	}
}

var kindNames = map[jsondoc.Kind]string{
	jsondoc.Bool: "a boolean", jsondoc.Int: "a number", jsondoc.Float: "a fraction",
	jsondoc.String: "a string", jsondoc.Array: "a list", jsondoc.Object: "a mapping",
}

func wanted(target reflect.Type) string {
	switch target.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string (put it in quotes)"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	default:
		return "a number that fits " + target.Kind().String()
	}
}
