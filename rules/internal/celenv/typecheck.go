package celenv

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// structMark starts the name of a schema's struct type, so that no expression can spell it.
const structMark = "@"

// TypeCheck checks all that has been compiled against the schemas of the matched kinds and of the
// paramKind, which may be empty. A field passes if any matched kind has it; where a schema is not known, anything passes.
func (c *Compiler) TypeCheck(schemas *Schemas, match registrationv1.MatchResources, paramKind schema.GroupVersionKind) (warnings field.ErrorList) {
	check := &typeCheck{schemas: schemas, language: c.environment.language, structs: map[string]func() map[string]*shape{}, variables: map[string]*cel.Type{}, checkers: map[string]*cel.Env{}}
	if targets, complete := schemas.matched(match); complete {
		check.object = schemas.shapeOfTargets(targets)
	}
	check.params = schemas.shapeOfKind(paramKind)
	for _, placed := range c.placed {
		result, mistakes := check.expression(placed)
		for _, mistake := range mistakes {
			warnings = append(warnings, strictjson.Mistake(placed.path, mistake))
		}
		if placed.Name != "" {
			check.variables[placed.Name] = result
		}
	}
	return warnings
}

type typeCheck struct {
	schemas        *Schemas
	language       *language
	object, params *shape
	structs        map[string]func() map[string]*shape
	variables      map[string]*cel.Type
	checkers       map[string]*cel.Env
	// hints are keyed by the checker's message about a field.
	hints map[string]string
}

func (t *typeCheck) expression(placed placedExpression) (result *cel.Type, mistakes []string) {
	key := fmt.Sprint(placed.declarations.key(), placed.declarations.Places)
	if t.checkers[key] == nil {
		checker, err := t.language.declare(t.withPlaces(placed.declarations), t.typeOf(structMark+"object", t.object), t.typeOf(structMark+"params", t.params), true, t.fieldType)
		if err != nil {
			return cel.DynType, []string{err.Error()}
		}
		t.checkers[key] = checker
	}
	t.hints = map[string]string{}
	mistakes = t.initializers(placed.Expression)
	checked, issues := compileIn(t.checkers[key], placed.Source)
	if issues.Err() == nil {
		return checked.OutputType(), mistakes
	}
	for _, issue := range issues.Errors() {
		// Objects are plain maps at run time, so mixing struct types, or comparing with null, is no mistake.
		if !strings.Contains(issue.Message, structMark) && !strings.Contains(issue.Message, "null") && !strings.Contains(issue.Message, "expected type") {
			mistakes = append(mistakes, pointAt(placed.Expression, issue.Location, issue.Message+t.hints[issue.Message]))
		}
	}
	return cel.DynType, mistakes
}

func pointAt(expression *Expression, location common.Location, message string) string {
	text := (&common.Error{Location: location, Message: message}).ToDisplayString(expression.AST.Source())
	return strings.TrimPrefix(text, "ERROR: ")
}

func (t *typeCheck) typeOf(name string, of *shape) *cel.Type {
	switch {
	case of == nil:
		return cel.DynType
	case of.container == reflect.Slice:
		return cel.ListType(t.typeOf(name, of.element))
	case of.container == reflect.Map:
		return cel.MapType(cel.StringType, t.typeOf(name, of.element))
	case of.container == reflect.Struct:
		if t.structs[name] == nil {
			t.structs[name] = sync.OnceValue(of.fields)
		}
		return cel.ObjectType(name)
	default:
		return of.scalar
	}
}

func (t *typeCheck) fieldType(structName, fieldName string) (fieldType *cel.Type, isStruct bool) {
	if structName == variablesTypeName {
		return t.variables[fieldName], true
	}
	fields := t.structs[structName]
	if fields == nil {
		return nil, false
	}
	if member, found := fields()[fieldName]; found {
		return t.typeOf(structName+"."+fieldName, member), true
	}
	if fieldName != "" {
		t.hints[undefinedField(fieldName)] = hint(fieldName, fields())
	}
	return nil, true
}

func undefinedField(name string) string { return fmt.Sprintf("undefined field '%s'", name) }

func hint(name string, fields map[string]*shape) string {
	return suggest.Hint(name, slices.Collect(maps.Keys(fields)))
}

// initializers checks the fields in literals such as Object.spec{...}, whose type names are paths into the object.
func (t *typeCheck) initializers(expression *Expression) (mistakes []string) {
	tree := expression.AST.NativeRep()
	for _, literal := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.StructKind)) {
		path := strings.Split(literal.AsStruct().TypeName(), ".")
		if path[0] != "Object" {
			continue
		}
		fields := fieldsAt(t.object, path[1:])
		for _, entry := range literal.AsStruct().Fields() {
			name := entry.AsStructField().Name()
			if _, found := fields[name]; fields != nil && !found {
				mistakes = append(mistakes, pointAt(expression, tree.SourceInfo().GetStartLocation(entry.ID()), undefinedField(name)+hint(name, fields)))
			}
		}
	}
	return mistakes
}

// fieldsAt is nil unless the path, which passes through lists, leads to a struct.
func fieldsAt(from *shape, path []string) map[string]*shape {
	for from != nil && from.container == reflect.Slice {
		from = from.element
	}
	switch {
	case from == nil || from.container != reflect.Struct:
		return nil
	case len(path) == 0:
		return from.fields()
	default:
		return fieldsAt(from.fields()[path[0]], path[1:])
	}
}
