// Package cellint finds likely mistakes in CEL expressions that compile, from the schemas of the kinds that they read.
package cellint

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
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// structPrefix starts the name of a schema's struct type, so that no expression can spell it.
const structPrefix = "@"

// Linter checks what one policy has compiled.
type Linter struct {
	compiler *celenv.Compiler
	schemas  *celenv.Schemas
	match    registrationv1.MatchResources
	targets  []celenv.Target
	// object allows what any of the matched kinds does.
	object *valueSchema
}

// New returns the linter of a policy that matches the given resources.
func New(compiler *celenv.Compiler, schemas *celenv.Schemas, match registrationv1.MatchResources) *Linter {
	targets, complete := schemas.Matched(match)
	l := &Linter{compiler: compiler, schemas: schemas, match: match, targets: targets}
	if complete {
		l.object = l.schemaOfTargets()
	}
	return l
}

// TypeCheck checks every expression against the schemas of the matched kinds and of the paramKind, which
// may be empty. A field passes if any matched kind has it; where a schema is not known, anything passes.
func (l *Linter) TypeCheck(paramKind schema.GroupVersionKind, names ...TypedName) (warnings field.ErrorList) {
	check := &typeCheck{Linter: l, params: l.schemaOfKind(paramKind), structs: map[string]func() map[string]*valueSchema{}, variables: map[string]*cel.Type{}, checkers: map[string]*cel.Env{}}
	for _, expression := range l.compiler.Expressions {
		result, mistakes := check.expression(expression, names)
		for _, mistake := range mistakes {
			warnings = append(warnings, strictjson.Mistake(expression.Path, mistake))
		}
		if expression.Name != "" {
			check.variables[expression.Name] = result
		}
	}
	return warnings
}

type typeCheck struct {
	*Linter
	params    *valueSchema
	structs   map[string]func() map[string]*valueSchema
	variables map[string]*cel.Type
	checkers  map[string]*cel.Env
	// hints are keyed by the checker's message about a field.
	hints map[string]string
}

func (t *typeCheck) expression(located celenv.Located, names []TypedName) (result *cel.Type, mistakes []string) {
	declarations := t.withTypes(located, names)
	key := declarations.Key()
	if t.checkers[key] == nil {
		checker, err := t.compiler.Environment.NewChecker(declarations, t.typeOf(structPrefix+"object", t.object), t.typeOf(structPrefix+"params", t.params), true, t.fieldType)
		if err != nil {
			return cel.DynType, []string{err.Error()}
		}
		t.checkers[key] = checker
	}
	t.hints = map[string]string{}
	mistakes = initializers(located.Expression, t.patched(located, names))
	checked, issues := celenv.Check(t.checkers[key], located.Source)
	if issues.Err() == nil {
		return checked.OutputType(), mistakes
	}
	for _, issue := range issues.Errors() {
		// Objects are plain maps at run time, so mixing struct types, or comparing with null, is no mistake.
		if !strings.Contains(issue.Message, structPrefix) && !strings.Contains(issue.Message, "null") && !strings.Contains(issue.Message, "expected type") {
			mistakes = append(mistakes, messageAt(located.Expression, issue.Location, issue.Message+t.hints[issue.Message]))
		}
	}
	return cel.DynType, mistakes
}

func messageAt(expression *celenv.Expression, location common.Location, message string) string {
	text := (&common.Error{Location: location, Message: message}).ToDisplayString(expression.AST.Source())
	return strings.TrimPrefix(text, "ERROR: ")
}

func (t *typeCheck) typeOf(name string, of *valueSchema) *cel.Type {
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
	if structName == celenv.VariablesType {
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

func hint(name string, fields map[string]*valueSchema) string {
	return suggest.Hint(name, slices.Collect(maps.Keys(fields)))
}

// initializers checks the fields in literals such as Object.spec{...}, whose type names are paths into the object.
func initializers(expression *celenv.Expression, object *valueSchema) (mistakes []string) {
	tree := expression.AST.NativeRep()
	for _, literal := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.StructKind)) {
		path := strings.Split(literal.AsStruct().TypeName(), ".")
		if path[0] != "Object" {
			continue
		}
		fields := object.fieldsAt(path[1:])
		for _, entry := range literal.AsStruct().Fields() {
			name := entry.AsStructField().Name()
			if _, found := fields[name]; fields != nil && !found {
				mistakes = append(mistakes, messageAt(expression, tree.SourceInfo().GetStartLocation(entry.ID()), undefinedField(name)+hint(name, fields)))
			}
		}
	}
	return mistakes
}

// fieldsAt is nil unless the path, which passes through lists, leads to a struct.
func (s *valueSchema) fieldsAt(path []string) map[string]*valueSchema {
	switch {
	case s != nil && s.container == reflect.Slice:
		return s.element.fieldsAt(path)
	case s == nil || s.container != reflect.Struct:
		return nil
	case len(path) == 0:
		return s.fields()
	}
	return s.fields()[path[0]].fieldsAt(path[1:])
}
