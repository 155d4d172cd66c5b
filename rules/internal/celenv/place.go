package celenv

import (
	"fmt"
	"maps"
	"reflect"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

// Place is a part of an object.
type Place struct {
	// Kind is empty for the kinds that the policy matches.
	Kind schema.GroupVersionKind
	// Paths are alternatives. None means the whole object.
	Paths []fieldpath.Path
	// List makes it a list of such parts.
	List bool
}

// withPlaces gives each extra name that has a place the type that the schema has there.
func (t *typeCheck) withPlaces(declarations Declarations) Declarations {
	declarations.Extra = maps.Clone(declarations.Extra)
	for name, place := range declarations.Places {
		found, _ := t.schemas.shapeAt(t.object, place)
		if place.List {
			found = &shape{container: reflect.Slice, element: found}
		}
		declarations.Extra[name] = t.typeOf(fmt.Sprint(structMark, name, place), found)
	}
	return declarations
}

// CheckPlace says what is wrong with a place that the schemas of the matched kinds lack, or else "".
func (s *Schemas) CheckPlace(match registrationv1.MatchResources, place Place) string {
	var matched *shape
	if targets, complete := s.matched(match); complete {
		matched = s.shapeOfTargets(targets)
	}
	_, mistake := s.shapeAt(matched, place)
	return mistake
}

func (s *Schemas) shapeAt(root *shape, place Place) (found *shape, mistake string) {
	if !place.Kind.Empty() {
		root = s.shapeOfKind(place.Kind)
	}
	if len(place.Paths) == 0 {
		return root, ""
	}
	shapes := make([]*shape, len(place.Paths))
	for i, path := range place.Paths {
		if shapes[i], mistake = root.descend(path); mistake != "" {
			return nil, mistake
		}
	}
	return union(shapes), ""
}

func (s *shape) descend(path fieldpath.Path) (found *shape, mistake string) {
	switch {
	case s == nil || len(path) == 0:
		return s, ""
	case s.container == reflect.Slice && path[0] != fieldpath.Wildcard && (path[0][0] < '0' || path[0][0] > '9'):
		return nil, fmt.Sprintf("'%s' follows a list: put [*] or an index before it", path[0])
	case s.container == reflect.Slice, s.container == reflect.Map:
		return s.element.descend(path[1:])
	case s.container != reflect.Struct:
		return nil, fmt.Sprintf("the path goes on past a %s", s.scalar)
	case path[0] == fieldpath.Wildcard:
		return nil, ""
	}
	fields := s.fields()
	member, known := fields[path[0]]
	if !known {
		return nil, undefinedField(path[0]) + hint(path[0], fields)
	}
	return member.descend(path[1:])
}
