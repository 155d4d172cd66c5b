package cellint

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	admissionv1 "k8s.io/api/admission/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	objectName    = plugincel.ObjectVarName
	oldObjectName = plugincel.OldObjectVarName
)

var (
	// optionFields are those of the objects that a CONNECT has, such as PodExecOptions.
	optionFields = []string{"apiVersion", "kind", "command", "container", "path", "ports", "stderr", "stdin", "stdout", "tty"}
	// tellingFields can tell one operation from another: a policy may match each resource in different ones.
	tellingFields = []string{
		"kind", "resource", "subResource", "requestKind", "requestResource", "requestSubResource", "options",
		"creationTimestamp", "generation", "resourceVersion", "uid",
	}
)

// read is a place where an expression selects a field.
type read struct {
	expression *celenv.Expression
	node       int64
	// root is the name that the selection starts from.
	root string
}

// shape is what is known of a value that is no constant.
type shape int

const (
	anything shape = iota
	wholeRequest
	allVariables
	wholeObject
	objectMetadata
	connectOptions
	emptyOptional
	emptyCollection
)

// value is what an expression gives when only the operation is known. The zero value is data that could be anything.
type value struct {
	constant ref.Val
	shape    shape
	// root names the object that the value is, or is the metadata of.
	root string
	// varies says that the value may follow from the operation.
	varies bool
	// failure is a read that makes it an error, for some requests at least.
	failure *read
	// absence is an optional read, of what the operation does not have, that decided it.
	absence *read
}

func (v value) is(truth bool) bool { return v.constant == types.Bool(truth) }

// mayGuard reports whether a test of the value could keep an operation out, in a way that is not understood here.
func (v value) mayGuard() bool { return v.varies && v.constant == nil && v.failure == nil }

// combine is the result of a function that needs all of its arguments.
func combine(arguments ...value) (result value) {
	for _, argument := range arguments {
		result.varies = result.varies || argument.varies
		result.failure, result.absence = cmp.Or(result.failure, argument.failure), cmp.Or(result.absence, argument.absence)
	}
	return result
}

func (v value) being(truth bool) value {
	if v.failure == nil {
		v.constant = types.Bool(truth)
	}
	return v
}

// evaluator evaluates expressions partially, for one operation.
type evaluator struct {
	operation admissionv1.Operation
	variables map[string]*celenv.Expression
	lookups   map[string][]*celenv.Expression
	evaluated map[*celenv.Expression]value

	requestName  *read
	readsOldName bool
}

func (e *evaluator) evaluate(expression *celenv.Expression) value {
	if _, done := e.evaluated[expression]; !done && expression != nil {
		e.evaluated[expression] = value{} // Through dyn(variables), a variable can reach itself.
		e.evaluated[expression] = (&frame{evaluator: e, expression: expression}).eval(expression.AST.NativeRep().Expr())
	}
	return e.evaluated[expression]
}

// frame is the evaluation of one expression.
type frame struct {
	*evaluator
	expression *celenv.Expression
	// locals are the names that the enclosing comprehensions bind, the innermost last.
	locals []string
}

func (f *frame) eval(node ast.Expr) value {
	if operand, name, named := celenv.Selection(node); named {
		return f.selection(node, f.eval(operand), name)
	}
	switch node.Kind() {
	case ast.LiteralKind:
		return value{constant: node.AsLiteral()}
	case ast.IdentKind:
		return f.identifier(node.AsIdent())
	case ast.CallKind:
		return f.call(node.AsCall())
	case ast.ComprehensionKind:
		return f.comprehension(node.AsComprehension())
	case ast.ListKind:
		return f.collection(node.AsList().Elements())
	case ast.MapKind:
		var parts []ast.Expr
		for _, entry := range node.AsMap().Entries() {
			parts = append(parts, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
		return f.collection(parts)
	default:
		var parts []ast.Expr
		for _, entry := range node.AsStruct().Fields() {
			parts = append(parts, entry.AsStructField().Value())
		}
		return combine(f.evalAll(parts)...)
	}
}

func (f *frame) evalAll(nodes []ast.Expr) []value {
	values := make([]value, len(nodes))
	for i, node := range nodes {
		values[i] = f.eval(node)
	}
	return values
}

func (f *frame) collection(parts []ast.Expr) value {
	if len(parts) == 0 {
		return value{shape: emptyCollection}
	}
	return combine(f.evalAll(parts)...)
}

func (f *frame) identifier(name string) (result value) {
	switch {
	case slices.Contains(f.locals, name):
	case name == objectName && f.operation == admissionv1.Connect:
		return value{shape: connectOptions, root: name, varies: true}
	case name == objectName && f.operation == admissionv1.Delete,
		name == oldObjectName && (f.operation == admissionv1.Create || f.operation == admissionv1.Connect):
		return value{constant: types.NullValue, root: name, varies: true}
	case name == objectName || name == oldObjectName:
		return value{shape: wholeObject, root: name, varies: true}
	case name == plugincel.RequestVarName:
		return value{shape: wholeRequest, varies: true}
	case name == plugincel.VariableVarName:
		return value{shape: allVariables, varies: true}
	default:
		for _, expression := range f.lookups[name] {
			result = combine(result, f.evaluate(expression))
		}
	}
	return result
}

func (f *frame) selection(node ast.Expr, of value, name string) value {
	isTest := node.Kind() == ast.SelectKind && node.AsSelect().IsTestOnly()
	isOptional := node.Kind() == ast.CallKind && node.AsCall().FunctionName() != operators.Index
	here := func() *read { return &read{f.expression, node.ID(), of.root} }
	lacksIt := of.root != "" && of.constant == types.NullValue || of.shape == connectOptions && !slices.Contains(optionFields, name)
	switch {
	case of.failure != nil:
		return of
	case lacksIt && isTest, of.shape == emptyOptional && isTest:
		return value{constant: types.False, varies: true, absence: of.absence}
	case lacksIt && isOptional:
		return value{shape: emptyOptional, varies: true, absence: here()}
	case lacksIt:
		return value{failure: here()}
	case of.shape == emptyOptional:
		return of
	case of.shape == wholeRequest && name == "name":
		f.requestName = cmp.Or(f.requestName, here())
		return value{}
	case of.shape == objectMetadata && name == "name":
		f.readsOldName = f.readsOldName || of.root == oldObjectName
		return value{}
	case slices.Contains(tellingFields, name) && of.shape != allVariables:
		return value{varies: true}
	case of.shape == wholeObject && name == "metadata" && !isTest:
		return value{shape: objectMetadata, root: of.root, varies: isOptional}
	case isTest || isOptional:
		return value{varies: of.varies}
	case of.shape == wholeRequest && name == "operation":
		return value{constant: types.String(f.operation), varies: true}
	case of.shape == allVariables:
		return f.evaluate(f.variables[name])
	default:
		return value{varies: of.varies && of.shape != wholeRequest && of.shape != wholeObject}
	}
}

func (f *frame) call(call ast.CallExpr) value {
	nodes := call.Args()
	if call.IsMemberFunction() {
		nodes = append([]ast.Expr{call.Target()}, nodes...)
	}
	name := call.FunctionName()
	switch name {
	case operators.LogicalAnd, operators.LogicalOr:
		return f.logic(nodes, name == operators.LogicalOr)
	case operators.Conditional:
		return f.conditional(f.eval(nodes[0]), nodes[1], nodes[2])
	case "or", "orValue":
		first := f.eval(nodes[0])
		if first.shape != emptyOptional {
			return f.conditional(combine(first), nodes[1], nodes[1]).or(first)
		}
		fallback := f.eval(nodes[1])
		fallback.varies = fallback.varies || fallback.constant != nil || fallback.shape == emptyCollection
		fallback.absence = first.absence
		return fallback
	case operators.In:
		if nodes[1].Kind() == ast.ListKind {
			return f.membership(f.eval(nodes[0]), f.evalAll(nodes[1].AsList().Elements()))
		}
	}
	arguments := f.evalAll(nodes)
	result := combine(arguments...)
	switch {
	case result.failure != nil || len(arguments) == 0:
	case name == "dyn":
		return arguments[0]
	case name == operators.LogicalNot && arguments[0].constant != nil:
		return result.being(arguments[0].is(false))
	case name == operators.Equals || name == operators.NotEquals:
		if same, known := equal(arguments[0], arguments[1]); known {
			return result.being(same == (name == operators.Equals))
		}
	case name == "hasValue" && arguments[0].shape == emptyOptional:
		return result.being(false)
	case name == "value" && arguments[0].shape == emptyOptional:
		result.failure = arguments[0].absence
	case (name == operators.Index || name == operators.OptIndex) && arguments[0].shape == emptyOptional:
		return arguments[0]
	}
	return result
}

// or adds what the other value may owe to the operation.
func (v value) or(other value) value {
	v.varies = v.varies || other.varies
	return v
}

func equal(a, b value) (same, known bool) {
	if a.constant != nil && b.constant != nil {
		return a.constant.Equal(b.constant) == types.True, true
	}
	return false, a.constant == types.NullValue && b.shape != anything || b.constant == types.NullValue && a.shape != anything
}

func (f *frame) membership(item value, list []value) value {
	result, allKnown := combine(append(list, item)...), true
	for _, member := range list {
		same, known := equal(item, member)
		if same {
			return result.being(true)
		}
		allKnown = allKnown && known
	}
	if allKnown {
		return result.being(false)
	}
	return result
}

// logic follows CEL: an operand that decides the result hides the other's error, on whichever side it stands.
func (f *frame) logic(nodes []ast.Expr, decisive bool) value {
	var open, all []value
	for _, node := range nodes {
		operand := f.eval(node)
		if operand.is(decisive) {
			return operand
		}
		if all = append(all, operand); operand.constant == nil {
			open = append(open, operand)
		}
	}
	switch {
	case len(open) == 0:
		return combine(all...).being(!decisive)
	case slices.ContainsFunc(open, value.mayGuard):
		return value{varies: true}
	default:
		return combine(open...)
	}
}

func (f *frame) conditional(condition value, then, otherwise ast.Expr) value {
	chosen := then
	switch {
	case condition.failure != nil || condition.mayGuard():
		return combine(condition)
	case condition.constant == nil && then == otherwise:
		return combine(f.eval(then))
	case condition.constant == nil:
		return combine(f.eval(then), f.eval(otherwise))
	case condition.is(false):
		chosen = otherwise
	}
	result := f.eval(chosen)
	// A constant that the operation picks may go on to guard something else.
	result.varies = result.varies || condition.varies && (result.constant != nil || chosen.Kind() == ast.ListKind || chosen.Kind() == ast.MapKind)
	return result
}

func (f *frame) comprehension(loop ast.ComprehensionExpr) value {
	over, start := f.eval(loop.IterRange()), f.eval(loop.AccuInit())
	if before := combine(over, start); before.failure != nil || before.varies || over.shape == emptyCollection {
		return before
	}
	outer := f.locals
	f.locals = append(f.locals, loop.IterVar(), loop.IterVar2(), loop.AccuVar())
	defer func() { f.locals = outer }()
	step := f.eval(loop.LoopStep())
	return combine(step)
}
