package defaults

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// UnknownFields names the fields that an object's built-in kind does not have. kubectl refuses such an object,
// and for other clients the API server drops them.
func UnknownFields(object map[string]any) []*Error {
	typed, isBuiltIn := newTyped(object)
	if !isBuiltIn {
		return nil
	}
	return unknownInType(object, reflect.TypeOf(typed))
}

func unknownInType(value any, t reflect.Type) []*Error {
	s := shapeOf(t)
	if s.isScalar() {
		return nil
	}
	return unknownIn(value, func(item any) []*Error { return unknownInType(item, s.element) }, func(key string, member any) []*Error {
		if known := s.member(key); known != nil {
			return unknownInType(member, known)
		}
		return s.unknownField(key)
	})
}

// UnknownFields names the fields that Apply would prune.
func (c *CRD) UnknownFields(object map[string]any) []*Error {
	apiVersion, _ := object["apiVersion"].(string)
	if c.keepsUnknown {
		return nil
	}
	return unknownInSchema(object, c.versions[apiVersion].schema, true, false)
}

func unknownInSchema(value any, s *schema.Structural, isResource, keepsUnknown bool) []*Error {
	if s == nil {
		return nil
	}
	keepsUnknown = keepsUnknown || s.XPreserveUnknownFields
	return unknownIn(value, func(item any) []*Error { return unknownInSchema(item, s.Items, false, keepsUnknown) }, func(key string, member any) []*Error {
		switch known, hasHeader := memberSchema(s, key), isResource || s.XEmbeddedResource; {
		case hasHeader && key == "metadata":
			return unknownInType(member, reflect.TypeFor[metav1.ObjectMeta]())
		case known != nil:
			return unknownInSchema(member, known, false, false)
		case hasHeader && (key == "apiVersion" || key == "kind"), keepsUnknown, s.AdditionalProperties != nil:
			return nil
		default:
			return unknownField(key, slices.Collect(maps.Keys(s.Properties)))
		}
	})
}

// unknownIn gathers what is found in a list's items or a map's members.
func unknownIn(value any, inItem func(item any) []*Error, inMember func(key string, member any) []*Error) (unknown []*Error) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			for _, found := range inItem(item) {
				unknown = append(unknown, found.under(fmt.Sprintf("[%d]", i)))
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			for _, found := range inMember(key, value[key]) {
				unknown = append(unknown, found.underKey(key))
			}
		}
	}
	return unknown
}

func (s *shape) unknownField(key string) []*Error {
	return unknownField(key, slices.Collect(maps.Keys(s.fields)))
}

func unknownField(key string, known []string) []*Error {
	// A list of all the fields that it could be would bury the message.
	hint := suggest.Hint(key, known)
	if !strings.HasSuffix(hint, "?") {
		hint = ""
	}
	return []*Error{{Message: "unknown field" + hint}}
}
