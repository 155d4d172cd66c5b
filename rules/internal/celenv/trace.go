package celenv

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

// FieldRead is a value that an expression can read.
type FieldRead struct {
	// Path starts with a name, such as object. A step that is no number stands for all of a list that it
	// meets, since 'key' in x does not tell a map from a list. No step is a wildcard.
	Path fieldpath.Path
	// Guard says that it is only tested for being there, or for being null.
	Guard bool
}

// Trace finds all that expressions can read, without running them. It follows selections, constant indexes,
// orValue of an empty literal, and variables. Any other use of a value reads the whole of it.
type Trace struct {
	Reads []FieldRead

	variables []Named
	// followed has the path that each variable met so far stands for, or nil if it computes its value.
	followed map[string]fieldpath.Path
}

// NewTrace starts on expressions that see the variables.
func NewTrace(variables []Named) *Trace {
	return &Trace{variables: variables, followed: map[string]fieldpath.Path{}}
}

// Add notes what an expression, which may be nil, reads. Keys name the only part of its result that is used.
func (t *Trace) Add(expression *Expression, keys ...string) {
	if expression == nil {
		return
	}
	path := t.follow(expression.AST.NativeRep().Expr(), nil)
	for _, key := range keys {
		path = t.descend(path, key)
	}
	t.note(path, false)
}

// Uses reports whether anything of a name is read.
func (t *Trace) Uses(name string) bool {
	return slices.ContainsFunc(t.Reads, func(read FieldRead) bool { return read.Path[0] == name })
}

// ReadsUser reports whether a result can depend on who writes.
func (t *Trace) ReadsUser() bool {
	return t.Uses(plugincel.AuthorizerVarName) || t.Uses(plugincel.RequestResourceAuthorizerVarName) ||
		slices.ContainsFunc(t.Reads, func(read FieldRead) bool {
			return read.Path[0] == plugincel.RequestVarName && (len(read.Path) == 1 || read.Path[1] == "userInfo")
		})
}

// ReadsUser reports whether any expression that has been compiled can depend on who writes.
func (c *Compiler) ReadsUser() bool {
	trace := NewTrace(nil)
	for _, expression := range c.Expressions {
		trace.Add(expression.Expression)
	}
	return trace.ReadsUser()
}

func (t *Trace) note(path fieldpath.Path, guard bool) {
	switch {
	case path == nil:
	case path[0] == plugincel.VariableVarName:
		for _, variable := range t.variables {
			t.note(t.variable(variable.Name), false)
		}
	default:
		t.Reads = append(t.Reads, FieldRead{path, guard})
	}
}

func (t *Trace) variable(name string) fieldpath.Path {
	if _, met := t.followed[name]; !met {
		// Through dyn(variables), a variable can reach itself.
		t.followed[name] = nil
		if i := slices.IndexFunc(t.variables, func(variable Named) bool { return variable.Name == name }); i >= 0 {
			path := t.follow(t.variables[i].AST.NativeRep().Expr(), nil)
			if len(path) > 0 && path[0] == plugincel.VariableVarName {
				t.note(path, false)
				path = nil
			}
			t.followed[name] = path
		}
	}
	return t.followed[name]
}

func (t *Trace) descend(path fieldpath.Path, step string) fieldpath.Path {
	switch {
	case path == nil:
		return nil
	case path[0] == plugincel.VariableVarName:
		return t.variable(step)
	case step == fieldpath.Wildcard:
		t.note(path, false)
		return nil
	default:
		return append(slices.Clip(path), step)
	}
}

// follow returns the path that a node stands for, which the caller must note. For a node that computes
// its value, it notes what that takes and returns nil. Locals are the variables of the loops around it.
func (t *Trace) follow(node ast.Expr, locals []string) fieldpath.Path {
	switch node.Kind() {
	case ast.IdentKind:
		if !slices.Contains(locals, node.AsIdent()) {
			// A leading dot reaches past a local of the same name.
			return fieldpath.Path{strings.TrimPrefix(node.AsIdent(), ".")}
		}
	case ast.SelectKind:
		path := t.descend(t.follow(node.AsSelect().Operand(), locals), node.AsSelect().FieldName())
		if !node.AsSelect().IsTestOnly() {
			return path
		}
		t.note(path, true)
	case ast.CallKind:
		return t.followCall(node, locals)
	case ast.ComprehensionKind:
		loop := node.AsComprehension()
		t.readWhole(locals, loop.IterRange(), loop.AccuInit())
		t.readWhole(append(slices.Clip(locals), loop.AccuVar(), loop.IterVar(), loop.IterVar2()), loop.LoopCondition(), loop.LoopStep())
		t.readWhole(append(slices.Clip(locals), loop.AccuVar()), loop.Result())
	case ast.ListKind:
		t.readWhole(locals, node.AsList().Elements()...)
	case ast.MapKind:
		for _, entry := range node.AsMap().Entries() {
			t.readWhole(locals, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, member := range node.AsStruct().Fields() {
			t.readWhole(locals, member.AsStructField().Value())
		}
	default:
	}
	return nil
}

func (t *Trace) followCall(node ast.Expr, locals []string) fieldpath.Path {
	call := node.AsCall()
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	if operand, name, named := Selection(node); named {
		return t.descend(t.follow(operand, locals), name)
	}
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex:
		if index, constant := operands[1].AsLiteral().(types.Int); constant && index >= 0 {
			return t.descend(t.follow(operands[0], locals), strconv.FormatInt(int64(index), 10))
		}
	case "orValue":
		if isEmptyLiteral(operands[1]) {
			return t.follow(operands[0], locals)
		}
	case "hasValue":
		t.note(t.follow(operands[0], locals), true)
		return nil
	case operators.In:
		// A key that is a number would pass for an index into a list.
		if key, constant := operands[0].AsLiteral().(types.String); constant && !isNumber(string(key)) {
			t.note(t.descend(t.follow(operands[1], locals), string(key)), true)
			return nil
		}
	case operators.Equals, operators.NotEquals:
		if null := slices.IndexFunc(operands, func(operand ast.Expr) bool { return operand.AsLiteral() == types.NullValue }); null >= 0 {
			t.note(t.follow(operands[1-null], locals), true)
			return nil
		}
	}
	t.readWhole(locals, operands...)
	return nil
}

func (t *Trace) readWhole(locals []string, nodes ...ast.Expr) {
	for _, node := range nodes {
		t.note(t.follow(node, locals), false)
	}
}

func isEmptyLiteral(node ast.Expr) bool {
	return node.Kind() == ast.MapKind && node.AsMap().Size() == 0 || node.Kind() == ast.ListKind && node.AsList().Size() == 0
}

func isNumber(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}
