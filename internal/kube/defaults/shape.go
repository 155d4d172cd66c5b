package defaults

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// shape is how a Go type looks in JSON. A scalar has neither fields nor elements.
type shape struct {
	goType  reflect.Type
	fields  map[string]reflect.Type
	element reflect.Type
	// members has the fields again, in order.
	members []member
	// nested are the indexes of the Go fields that can hold a struct or a map.
	nested []int
}

// member is a struct's field, or that of a struct that is inlined in it.
type member struct {
	key                 string
	name                jsondoc.Name
	index               []int
	omitEmpty, omitZero bool
	// alone is as in standsAlone.
	alone bool
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{goType: t}
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), t == reflect.TypeFor[[]byte]():
	case t.Kind() == reflect.Map, t.Kind() == reflect.Slice:
		s.element = t.Elem()
	case t.Kind() == reflect.Struct:
		s.fields = map[string]reflect.Type{}
		for field := range t.Fields() {
			s.addField(field)
		}
	}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.IsExported() && isNested(field.Type) {
				s.nested = append(s.nested, field.Index[0])
			}
		}
	}
	shapes.Store(t, s)
	return s
}

func isNested(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map
}

func (s *shape) addField(field reflect.StructField) {
	key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	if key != "" {
		s.fields[key] = field.Type
		s.members = append(s.members, member{
			key, jsondoc.NameOf(key), field.Index, strings.Contains(options, "omitempty"), strings.Contains(options, "omitzero"), standsAlone(s.goType, field),
		})
	} else if field.Anonymous {
		maps.Copy(s.fields, shapeOf(field.Type).fields)
		for _, inlined := range shapeOf(field.Type).members {
			inlined.index = slices.Concat(field.Index, inlined.index)
			s.members = append(s.members, inlined)
		}
	}
}

func (s *shape) isScalar() bool {
	return s.fields == nil && s.element == nil
}

// member returns the type under a key, or nil for an unknown field.
func (s *shape) member(key string) reflect.Type {
	if s.element != nil {
		return s.element
	}
	return s.fields[key]
}

// checkType names the first value that does not fit t. The decoder's own errors often lack the field, or quote the value.
func checkType(value any, t reflect.Type) *Error {
	if value == nil || t == nil {
		return nil
	}
	s := shapeOf(t)
	switch {
	case s.isScalar():
		return checkScalar(value, s.goType)
	case s.goType.Kind() == reflect.Slice:
		return checkItems(value, func(item any) *Error { return checkType(item, s.element) })
	default:
		return checkMembers(value, func(key string, member any) *Error { return checkType(member, s.member(key)) })
	}
}

func checkItems(value any, check func(item any) *Error) *Error {
	items, isList := value.([]any)
	if !isList {
		return &Error{Message: "must be a list"}
	}
	for i, item := range items {
		if mistake := check(item); mistake != nil {
			return mistake.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func checkMembers(value any, check func(key string, member any) *Error) *Error {
	members, isMap := value.(map[string]any)
	if !isMap {
		return &Error{Message: "must be a map"}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if mistake := check(key, members[key]); mistake != nil {
			return mistake.underKey(key)
		}
	}
	return nil
}

func (e *Error) underKey(key string) *Error {
	if strings.ContainsAny(key, "./") {
		key = "[" + key + "]"
	}
	return e.under(key)
}

func (e *Error) under(step string) *Error {
	if e.Field != "" && e.Field[0] != '[' {
		step += "."
	}
	e.Field = step + e.Field
	return e
}

// Parsing a quantity such as 1e-999999999 would take hours.
var (
	hugeExponent      = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}`)
	maxQuantityLength = 1000
)

const hugeQuantityMessage = "must be a quantity of at most 1000 characters, with an exponent of at most 3 digits"

// IsCostly reports whether Kubernetes' decoder must be kept from the value.
func (e *Error) IsCostly() bool { return e.Message == hugeQuantityMessage }

func isHugeQuantity(text string) bool {
	return len(text) > maxQuantityLength || strings.ContainsAny(text, "eE") && hugeExponent.MatchString(text)
}

func checkScalar(value any, t reflect.Type) *Error {
	text, isText := value.(string)
	if isText && t.Kind() == reflect.String {
		return nil
	}
	if t == reflect.TypeFor[resource.Quantity]() && isHugeQuantity(text) {
		return &Error{Message: hugeQuantityMessage}
	}
	if convert(value, reflect.New(t).Interface()) != nil {
		return &Error{Message: "must be " + describe(t)}
	}
	return nil
}

func describe(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return "a quantity, such as 500m or 2Gi"
	case reflect.TypeFor[intstr.IntOrString]():
		return "a 32-bit integer or a string"
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		return "an RFC 3339 time"
	case reflect.TypeFor[[]byte]():
		return "base64 text"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string; put it in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Int32, reflect.Int64:
		return fmt.Sprintf("a %d-bit integer", t.Bits())
	default:
		return "a valid " + t.Name()
	}
}

// restoreUnknown copies back the fields that t lacks, which a newer cluster may have. No default moves a list's items.
func restoreUnknown(original, defaulted any, t reflect.Type) {
	s := shapeOf(t)
	if s.isScalar() {
		return
	}
	switch original := original.(type) {
	case []any:
		items, _ := defaulted.([]any)
		for i := range min(len(original), len(items)) {
			restoreUnknown(original[i], items[i], s.element)
		}
	case map[string]any:
		members, kept := defaulted.(map[string]any)
		if !kept {
			return
		}
		for key, value := range original {
			if known := s.member(key); known != nil {
				restoreUnknown(value, members[key], known)
			} else if value != nil {
				members[key] = value
			}
		}
	}
}
