package cel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// unkept describes each field that an expression selects from the lookup's object and that its fields
// leave out. Behind has() or an optional selection, such a field would be absent without an error.
func (l *lookup) unkept(expression *celenv.Expression) (mistakes []string) {
	ast.PreOrderVisit(expression.AST.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if path, selects := l.selectedBy(node); selects && !l.shows(path) && l.shows(path[:len(path)-1]) {
			mistakes = append(mistakes, fmt.Sprintf("%s is read, but not listed here, so it is always absent", strings.Join(path, ".")))
		}
	}))
	return mistakes
}

// shows reports whether anything at or below the path is kept.
func (l *lookup) shows(path fieldpath.Path) bool {
	return len(path) == 0 || slices.Equal(path, fieldpath.Path{"metadata"}) || l.kept.Keeps(path) ||
		slices.ContainsFunc(l.kept, func(kept fieldpath.Path) bool {
			return len(kept) > len(path) && factquery.Projection{kept[:len(path)]}.Keeps(path)
		})
}

// selectedBy follows a chain such as lookups.owner.spec.?paused back to the lookup.
func (l *lookup) selectedBy(node ast.Expr) (fieldpath.Path, bool) {
	switch {
	case node.Kind() == ast.IdentKind:
		return nil, node.AsIdent() == lookupPrefix+l.name
	case node.Kind() == ast.SelectKind:
		path, selects := l.selectedBy(node.AsSelect().Operand())
		return append(path, node.AsSelect().FieldName()), selects
	case node.Kind() == ast.CallKind && slices.Contains([]string{operators.OptSelect, operators.Index, operators.OptIndex}, node.AsCall().FunctionName()):
		path, selects := l.selectedBy(node.AsCall().Args()[0])
		name, isText := node.AsCall().Args()[1].AsLiteral().(types.String)
		return append(path, string(name)), selects && isText
	default:
		return nil, false
	}
}
