package cellint

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/patch"
)

// Atomics finds the fields that Kubernetes refuses to merge, in the apply configurations of a policy.
func (l *Linter) Atomics() (warnings field.ErrorList) {
	for _, expression := range l.compiler.Expressions {
		if expression.Declarations.Patches && expression.AST.OutputType().TypeName() == Patched {
			for _, mistake := range l.atomicsIn(expression.Expression) {
				warnings = append(warnings, strictjson.Mistake(expression.Path, mistake))
			}
		}
	}
	return warnings
}

func (l *Linter) atomicsIn(expression *celenv.Expression) (mistakes []string) {
	tree, kinds := expression.AST.NativeRep(), l.kindsOfTargets()
	for _, literal := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.StructKind)) {
		for _, entry := range literal.AsStruct().Fields() {
			value := entry.AsStructField().Value()
			path := strings.Split(literal.AsStruct().TypeName()+"."+entry.AsStructField().Name(), ".")[1:]
			// An empty list has no item to be atomic.
			hasItems := value.Kind() != ast.ListKind || value.AsList().Size() > 0
			if slices.ContainsFunc(kinds, func(kind schema.GroupVersionKind) bool { return l.isFirstAtomic(kind, path, hasItems) }) {
				mistakes = append(mistakes, messageAt(expression, tree.SourceInfo().GetStartLocation(entry.ID()),
					strings.Join(path, ".")+" is atomic, so an ApplyConfiguration fails when it sets it: use a JSONPatch, or a Rule"))
			}
		}
	}
	return mistakes
}

// isFirstAtomic reports whether a path, which passes through lists, leads to an atomic value and through none.
func (l *Linter) isFirstAtomic(kind schema.GroupVersionKind, path []string, hasItems bool) bool {
	at, _ := l.schemas.MergeType(kind)
	for i, key := range path {
		if at = at.Field(key); at.IsAtomic() {
			return i == len(path)-1
		}
		if item := at.Item(); item != (patch.Type{}) {
			if at = item; at.IsAtomic() {
				return i == len(path)-1 && hasItems
			}
		}
	}
	return false
}
