// Package fastcel evaluates checked CEL expressions as Go closures over parsed JSON.
//
// It stands in for cel-go as Kubernetes configures it, called "the reference" here, and answers only
// when the reference would answer the same. Every step therefore has three outcomes:
//
//   - a value, the same as the reference's;
//   - a failure, only where the reference has an error too, so that && and || may absorb it;
//   - giving up, for everything else. The caller then asks the reference.
//
// It also keeps an upper bound on the reference's cost, and gives up when that passes a limit.
// Error texts and cost verdicts are thus always the reference's own.
package fastcel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/types"
)

// Compiler compiles expressions that share their work on a request. It is for one goroutine,
// and must be done before any of its expressions runs.
type Compiler struct {
	nodes   map[string]*node
	machine *Machine
	// folding evaluates constants.
	folding *Run
}

// NewCompiler returns a compiler that has seen no expression.
func NewCompiler() *Compiler {
	machine := newMachine()
	return &Compiler{nodes: map[string]*node{}, machine: machine, folding: &Run{machine: machine}}
}

// Machine returns what runs the compiler's expressions.
func (c *Compiler) Machine() *Machine { return c.machine }

// Scope gives meaning to the names in one policy's expressions. Reading any other name gives up.
type Scope struct {
	compiler  *Compiler
	functions map[string]*decls.FunctionDecl
	excluded  []string
	provider  types.Provider
	inputs    map[string]*node
	variables map[string]*variable
}

// NewScope returns a scope for expressions that were checked in env. The functions that env binds
// must be pure, and a name must mean the same function in all scopes of a compiler. Excluded functions
// are exempt: calling one gives up.
func (c *Compiler) NewScope(env *cel.Env, excluded ...string) *Scope {
	return &Scope{
		compiler: c, functions: env.Functions(), excluded: excluded, provider: env.CELTypeProvider(),
		inputs: map[string]*node{}, variables: map[string]*variable{},
	}
}

// Expression is a compiled expression, safe for concurrent use.
type Expression struct {
	root *node
	// fixedCost bounds the part of the cost that does not depend on the input.
	fixedCost uint64
	// variables are those that it may read, directly or through others.
	variables []*variable
	// guard, if it decides, makes the result guarded. Many policies open with the same test of
	// whether they apply, and the rest of such an expression need not be fetched from memory.
	guard   term
	guarded truth
}

// Compile never fails: what it does not support gives up when, and if, it is reached.
func (s *Scope) Compile(checked *cel.Ast) *Expression {
	expression := s.translate(checked)
	s.compiler.use(expression.root, false)
	return expression
}

func (s *Scope) translate(checked *cel.Ast) *Expression {
	t := &translation{Scope: s, checked: checked.NativeRep(), level: runLevel, copies: 1}
	root := t.compile(t.checked.Expr())
	return &Expression{root: root, fixedCost: t.fixedCost, variables: t.read, guard: root.first, guarded: root.decides}
}

// translation is the state of compiling one expression.
type translation struct {
	*Scope
	checked *ast.AST
	// locals are the loop variables in sight, innermost last, and level is that of the innermost.
	locals []local
	level  level
	// copies is how many times unrolling repeats the code at hand.
	copies int
	// fixedCost grows by the fixed cost of all that is compiled, whether or not it will be reached.
	fixedCost uint64
	read      []*variable
}

func (t *translation) compile(e ast.Expr) *node {
	switch e.Kind() {
	case ast.LiteralKind:
		return t.compiler.literal(e.AsLiteral())
	case ast.IdentKind:
		return t.identifier(e)
	case ast.SelectKind:
		return t.selection(e.AsSelect())
	case ast.CallKind:
		return t.call(e)
	case ast.ListKind:
		return t.list(e.AsList())
	case ast.MapKind:
		return t.mapping(e.AsMap())
	case ast.StructKind:
		return t.initializer(e.AsStruct())
	case ast.ComprehensionKind:
		return t.comprehension(e.AsComprehension())
	default:
		return t.unsupported()
	}
}

func (t *translation) compileAll(expressions []ast.Expr) []*node {
	nodes := make([]*node, len(expressions))
	for i, e := range expressions {
		nodes[i] = t.compile(e)
	}
	return nodes
}

func (t *translation) unsupported() *node {
	return t.add("unsupported", &node{needs: requestLevel.bit(), compute: (*Run).giveUp})
}

// add returns the one node that applies an operation to these operands: n, or an earlier twin.
// The operation's text must tell apart any two nodes that behave or cost differently.
func (t *translation) add(operation string, n *node, operands ...*node) *node {
	var key strings.Builder
	key.WriteString(operation)
	for _, operand := range operands {
		fmt.Fprintf(&key, " #%d", operand.id)
	}
	n = t.compiler.intern(key.String(), n, operands)
	t.fixedCost += n.foldedCost
	return n
}

func (t *translation) reads(variables ...*variable) {
	for _, v := range variables {
		if !slices.Contains(t.read, v) {
			t.read = append(t.read, v)
		}
	}
}
