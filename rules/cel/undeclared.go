package cel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// undeclaredFields describes each field that an expression selects from the lookup's object and that its fields
// leave out. Behind has() or an optional selection, such a field would be absent without an error.
func (l *lookup) undeclaredFields(expression *celenv.Expression) (mistakes []string) {
	ast.PreOrderVisit(expression.AST.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if path, selects := l.selectedBy(node); selects && !l.declares(path) && l.declares(path[:len(path)-1]) {
			mistakes = append(mistakes, fmt.Sprintf("%s is read, but not listed here, so it is always absent", strings.Join(path, ".")))
		}
	}))
	return mistakes
}

// declares reports whether anything at or below the path is kept.
func (l *lookup) declares(path fieldpath.Path) bool {
	return len(path) == 0 || slices.Equal(path, fieldpath.Path{"metadata"}) || l.projection.Keeps(path) ||
		slices.ContainsFunc(l.projection, func(field fieldpath.Path) bool {
			return len(field) > len(path) && factquery.Projection{field[:len(path)]}.Keeps(path)
		})
}

// selectedBy follows a chain such as lookups.owner.spec.?paused back to the lookup.
func (l *lookup) selectedBy(node ast.Expr) (fieldpath.Path, bool) {
	operand, name, named := celenv.Selection(node)
	if !named {
		return nil, node.AsIdent() == lookupPrefix+l.name
	}
	path, selects := l.selectedBy(operand)
	return append(path, name), selects
}
