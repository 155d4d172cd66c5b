package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// analysis is what can be told of a program without running it.
type analysis struct {
	// The usages are merged.
	review, inventory *usage
	references        []Reference
	// scans are the references that make OPA read the inventory of every namespace.
	scans []*ast.Location
	// operations are those that it spells out.
	operations sets.Set[string]
}

// analyzer follows values from input and data.inventory through references, variables and the arguments of
// functions. A value that goes anywhere else is used whole.
type analyzer struct {
	analysis
	compiler    *ast.Compiler
	input, data usage
	// replaces says that the program has "with", which can put one function in the place of another.
	replaces  bool
	variables map[variable]*usage
	defined   sets.Set[variable]
	// rule is the one being walked. It is the scope of its "else" rules too, which share its arguments.
	rule *ast.Rule
	// seen are the variables that the walk has passed. The compiler puts a binding before its uses.
	seen sets.Set[variable]
}

type variable struct {
	rule *ast.Rule
	name ast.Var
}

func analyze(compiler *ast.Compiler, modules []string) analysis {
	a := &analyzer{compiler: compiler, variables: map[variable]*usage{}, defined: sets.New[variable](), seen: sets.New[variable]()}
	a.operations = sets.New[string]()
	for _, module := range compiler.Modules {
		ast.WalkExprs(module, func(expr *ast.Expr) bool {
			a.replaces = a.replaces || len(expr.With) > 0
			return false
		})
	}
	for _, name := range modules {
		for _, a.rule = range compiler.Modules[name].Rules {
			a.walkRule()
		}
	}
	inventory := a.data.members[inventoryKey]
	a.review, a.inventory, a.references = merge(&a.input).member("review"), merge(inventory), referencesOf(inventory)
	return a.analysis
}

func (a *analyzer) walkRule() {
	for _, parameter := range a.rule.Head.Args {
		if name, isVariable := parameter.Value.(ast.Var); isVariable {
			a.define(name)
		} else {
			a.walk(parameter)
		}
	}
	for rule := a.rule; rule != nil; rule = rule.Else {
		// An "else" whose arguments had other names would use them unnoticed.
		if !sameArguments(rule.Head.Args, a.rule.Head.Args) {
			a.walk(a.rule.Head.Args)
		}
		a.walk(rule.Body)
		for _, term := range append([]*ast.Term{rule.Head.Key, rule.Head.Value}, rule.Head.Ref()[1:]...) {
			if term != nil {
				a.walk(term)
			}
		}
	}
}

func sameArguments(a, b ast.Args) bool { return ast.NewArray(a...).Equal(ast.NewArray(b...)) }

// walk takes every value below a node as used whole, but for those that follow finds a place for.
func (a *analyzer) walk(node any) {
	ast.NewGenericVisitor(func(node any) (done bool) {
		switch node := node.(type) {
		case *ast.Expr:
			return len(node.With) == 0 && a.follow(node)
		case *ast.With:
			a.walk(node.Value)
			return true
		case ast.Ref:
			a.usageOf(node).whole = true
			return true
		case ast.Var:
			a.usageOf(node).whole = true
		case ast.String:
			if operation := registrationv1.OperationType(node); operation == registrationv1.Delete || operation == registrationv1.Connect {
				a.operations.Insert(string(node))
			}
		}
		return false
	}).Walk(node)
}

// follow reports whether it has dealt with the expression.
func (a *analyzer) follow(expr *ast.Expr) bool {
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		a.usageOf(term.Value)
		return true
	}
	if !expr.IsCall() {
		return false
	}
	operator, operands := expr.Operator(), expr.Operands()
	switch {
	case expr.IsEquality() && len(operands) == 2:
		return a.alias(operands[0], operands[1]) || a.alias(operands[1], operands[0])
	case a.replaces:
		return false
	case operator.Equal(ast.ObjectGet.Ref()) && len(operands) >= 3:
		key, isConstant := operands[1].Value.(ast.String)
		if isConstant {
			a.usageOf(operands[0].Value).add(key).whole = true
			a.walk(ast.Args(operands[2:]))
		}
		return isConstant
	}
	functions := a.compiler.GetRulesExact(operator)
	for _, function := range functions {
		for i, operand := range operands {
			a.pass(operand, function, i)
		}
	}
	return len(functions) > 0
}

// alias follows "name = reference".
func (a *analyzer) alias(left, right *ast.Term) bool {
	name, isVariable := left.Value.(ast.Var)
	_, isReference := right.Value.(ast.Ref)
	if isVariable && isReference {
		value := a.usageOf(right.Value)
		value.aliases = append(value.aliases, a.define(name))
	}
	return isVariable && isReference
}

// define takes a second definition of a variable for a comparison.
func (a *analyzer) define(name ast.Var) *usage {
	used, key := a.usageOf(name), variable{a.rule, name}
	used.whole = used.whole || a.defined.Has(key)
	a.defined.Insert(key)
	return used
}

func (a *analyzer) pass(operand *ast.Term, function *ast.Rule, position int) {
	if position < len(function.Head.Args) {
		if name, isVariable := function.Head.Args[position].Value.(ast.Var); isVariable {
			value := a.usageOf(operand.Value)
			value.aliases = append(value.aliases, a.variable(variable{function, name}))
			return
		}
	}
	a.walk(operand)
}

func (a *analyzer) variable(key variable) *usage {
	if a.variables[key] == nil {
		a.variables[key] = &usage{}
	}
	return a.variables[key]
}

// usageOf returns where the uses of a variable or a reference are kept. Any other value is walked.
func (a *analyzer) usageOf(value ast.Value) *usage {
	switch value := value.(type) {
	case ast.Var:
		switch {
		case value.Equal(ast.InputRootDocument.Value):
			return &a.input
		case value.Equal(ast.DefaultRootDocument.Value):
			return &a.data
		}
		a.seen.Insert(variable{a.rule, value})
		return a.variable(variable{a.rule, value})
	case ast.Ref:
		if a.scansNamespaces(value) {
			a.scans = append(a.scans, value[0].Location)
		}
		used := a.usageOf(value[0].Value)
		for _, step := range value[1:] {
			a.walk(step)
			used = used.add(step.Value)
		}
		used.tested = true
		return used
	default:
		a.walk(value)
		return &usage{}
	}
}

func (a *analyzer) scansNamespaces(ref ast.Ref) bool {
	if !ref.HasPrefix(namespacesRoot) || len(ref) == len(namespacesRoot) {
		return ref.HasPrefix(inventoryRoot) && namespacesRoot.HasPrefix(ref)
	}
	name, isVariable := ref[len(namespacesRoot)].Value.(ast.Var)
	return isVariable && !a.seen.Has(variable{a.rule, name})
}

// add returns the usage of what a step of a reference leads to.
func (u *usage) add(step ast.Value) *usage {
	key, isConstant := step.(ast.String)
	if !isConstant {
		if u.each == nil {
			u.each = &usage{}
		}
		return u.each
	}
	if u.members == nil {
		u.members = map[string]*usage{}
	}
	if u.members[string(key)] == nil {
		u.members[string(key)] = &usage{}
	}
	return u.members[string(key)]
}
