package library

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/unsupported"
)

// refused has the functions that Gavel lacks, by method and then by receiver.
var refused = map[string]map[string]unsupported.Feature{
	"Get":         {"http": unsupported.Network, "globalContext": unsupported.GlobalContext},
	"Post":        {"http": unsupported.Network},
	"Client":      {"http": unsupported.Network},
	"GetMetadata": {"image": unsupported.Registry},
	"Apply":       {"generator": unsupported.Generating},
	"Random":      {"random": unsupported.Random},
}

// spellings gives a capitalised method, and its lower-camel twin.
func spellings(method string) []string {
	return []string{method, strings.ToLower(method[:1]) + method[1:]}
}

func macros() []cel.Macro {
	all := []cel.Macro{
		cel.ReceiverMacro("orValue", 1, expandOrValue),
		cel.ReceiverMacro("now", 0, expandNow),
		cel.GlobalVarArgMacro("random", func(factory cel.MacroExprFactory, _ ast.Expr, _ []ast.Expr) (ast.Expr, *cel.Error) {
			return nil, factory.NewError(0, unsupported.Random.Message("random"))
		}),
	}
	for method, byReceiver := range refused {
		for _, name := range spellings(method) {
			all = append(all, cel.ReceiverVarArgMacro(name, func(factory cel.MacroExprFactory, target ast.Expr, _ []ast.Expr) (ast.Expr, *cel.Error) {
				if feature, isRefused := byReceiver[target.AsIdent()]; isRefused {
					return nil, factory.NewError(target.ID(), feature.Message(target.AsIdent()+"."+name))
				}
				return nil, nil
			}))
		}
	}
	return all
}

// expandOrValue lets orValue take a value that is no optional, as published policies expect.
func expandOrValue(factory cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	return factory.NewCall(overloads.TypeConvertDyn, factory.NewMemberCall("orValue", factory.NewCall(fastcel.AsOptional, target), args...)), nil
}

func expandNow(factory cel.MacroExprFactory, target ast.Expr, _ []ast.Expr) (ast.Expr, *cel.Error) {
	if target.AsIdent() != "time" {
		return nil, nil
	}
	return factory.NewIdent(NowName), nil
}

// unnestObjects makes object of request.object, and oldObject of request.oldObject. The request that all
// languages share has neither.
func unnestObjects(tree *ast.AST) {
	names := []string{plugincel.RequestVarName, plugincel.ObjectVarName, plugincel.OldObjectVarName}
	var nested []ast.Expr
	shadowed := false
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if loop := node.AsComprehension(); node.Kind() == ast.ComprehensionKind {
			for _, local := range []string{loop.IterVar(), loop.IterVar2(), loop.AccuVar()} {
				shadowed = shadowed || slices.Contains(names, local)
			}
		}
		if selection := node.AsSelect(); node.Kind() == ast.SelectKind && !selection.IsTestOnly() &&
			slices.Contains(names[1:], selection.FieldName()) && selection.Operand().AsIdent() == plugincel.RequestVarName {
			nested = append(nested, node)
		}
	}))
	if shadowed {
		return
	}
	for _, node := range nested {
		node.SetKindCase(ast.NewExprFactory().NewIdent(node.ID(), node.AsSelect().FieldName()))
	}
}
