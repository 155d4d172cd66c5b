package cellint

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// FieldRef is a part of an object.
type FieldRef struct {
	// Kind is empty for the kinds that the policy matches.
	Kind schema.GroupVersionKind
	// Paths are alternatives. None means the whole object.
	Paths []fieldpath.Path
	// List makes it a list of such parts.
	List bool
}

// Patched is the name in a TypedName for what an Object{...} is applied to, where that is not the matched object.
const Patched = "Object"

// TypedName says where the value of a name in Declarations.Extra comes from.
type TypedName struct {
	Name string
	From FieldRef
	// Within, when set, limits it to the expressions below that path.
	Within *field.Path
}

func (n TypedName) appliesTo(expression celenv.Located) bool {
	return n.Within == nil || strings.HasPrefix(expression.Path.String(), n.Within.String()+".")
}

// patched is the schema of an expression's Object.
func (l *Linter) patched(expression celenv.Located, names []TypedName) *valueSchema {
	for _, name := range names {
		if name.Name == Patched && name.appliesTo(expression) {
			found, _ := l.schemaAt(name.From)
			return found
		}
	}
	return l.object
}

// withTypes gives each extra name the type that the schema has for its value.
func (t *typeCheck) withTypes(expression celenv.Located, names []TypedName) celenv.Declarations {
	declarations := expression.Declarations
	declarations.Extra = maps.Clone(declarations.Extra)
	for _, name := range names {
		if declarations.Extra[name.Name] == nil || !name.appliesTo(expression) {
			continue
		}
		found, _ := t.schemaAt(name.From)
		if name.From.List {
			found = &valueSchema{container: reflect.Slice, element: found}
		}
		declarations.Extra[name.Name] = t.typeOf(fmt.Sprint(structPrefix, name.Name, name.From), found)
	}
	return declarations
}

// CheckField says what is wrong with a field that the schemas lack, or else "".
func (l *Linter) CheckField(ref FieldRef) string {
	_, mistake := l.schemaAt(ref)
	return mistake
}

func (l *Linter) schemaAt(ref FieldRef) (found *valueSchema, mistake string) {
	root := l.object
	if !ref.Kind.Empty() {
		root = l.schemaOfKind(ref.Kind)
	}
	if len(ref.Paths) == 0 {
		return root, ""
	}
	schemas := make([]*valueSchema, len(ref.Paths))
	for i, path := range ref.Paths {
		if schemas[i], mistake = root.descend(path); mistake != "" {
			return nil, mistake
		}
	}
	return union(schemas), ""
}

func (s *valueSchema) descend(path fieldpath.Path) (found *valueSchema, mistake string) {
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
