package celenv

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"github.com/google/cel-go/parser"
)

// hook evaluates its arguments, and pays for what is done with them.
type hook func(m *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val

// hooks marks the places in a tree, other than calls, where a Meter is paid.
type hooks struct {
	tree   *ast.AST
	nextID int64
	byID   map[int64]hook
	// accumulating has the calls that add to a loop's result.
	accumulating map[int64]bool
}

// insert returns the cost of evaluating a node once: its operations, whether or not they are reached, outside of loops.
func (h *hooks) insert(node ast.Expr) (cost float64) {
	if node.Kind() == ast.ComprehensionKind {
		loop := node.AsComprehension()
		cost = 1 + h.insert(loop.IterRange()) + h.insert(loop.AccuInit()) + h.insert(loop.Result())
		h.wrap(loop.IterRange(), payForRange)
		h.wrap(loop.LoopStep(), payFirst(h.insert(loop.LoopCondition())+h.insert(loop.LoopStep())))
		return cost
	}
	_, name, _ := Selection(node)
	if cost = 1 + float64(len(name))*ToHold; isConstant(node) {
		return 0
	}
	parts := operands(node)
	if len(parts) > 1 && parts[0].AsIdent() == parser.HiddenAccumulatorName {
		h.accumulating[node.ID()] = true
		if node.AsCall().FunctionName() == operators.Add && parts[1].Kind() == ast.ListKind {
			parts = operands(parts[1]) // The call pays for this list.
		}
	}
	for _, part := range parts {
		cost += h.insert(part)
	}
	switch function := node.AsCall().FunctionName(); {
	case node.Kind() == ast.ListKind || node.Kind() == ast.MapKind:
		h.wrap(node, payForValue(ToHold))
	case node.Kind() == ast.StructKind:
		for _, part := range parts {
			h.wrap(part, payForField)
		}
		h.wrap(node, noteObject)
	case (function == operators.Index || function == operators.OptIndex) && !isConstant(parts[1]):
		h.wrap(parts[1], payForValue(toProcess))
	}
	return cost
}

// wrap moves a node into a call that takes over its id.
func (h *hooks) wrap(node ast.Expr, run hook) {
	factory, id := ast.NewExprFactory(), node.ID()
	h.nextID++
	inner := factory.NewUnspecifiedExpr(h.nextID)
	inner.SetKindCase(node)
	h.tree.SetType(h.nextID, h.tree.GetType(id))
	if reference := h.tree.ReferenceMap()[id]; reference != nil {
		h.tree.SetReference(h.nextID, reference)
		delete(h.tree.ReferenceMap(), id)
	}
	h.byID[h.nextID], h.accumulating[h.nextID], h.byID[id] = h.byID[id], h.accumulating[id], run
	node.SetKindCase(factory.NewCall(id, meterName, inner))
}

func payFirst(cost float64) hook {
	return func(m *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
		m.pay(cost)
		return args[0].Exec(frame)
	}
}

func payForValue(perByte float64) hook {
	return func(m *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
		value := args[0].Exec(frame)
		m.pay(m.size(value) * perByte)
		return value
	}
}

// payForRange pays for sorting a map's keys, which a loop does even if it ends at the first.
func payForRange(m *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
	value := args[0].Exec(frame)
	if _, isMap := value.(traits.Mapper); isMap {
		m.pay(length(value))
	}
	return value
}

func payForField(m *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
	value := args[0].Exec(frame)
	size := valueBytes + m.size(value)
	m.pay(size * ToHold)
	m.fields += size
	return value
}

func noteObject(m *Meter, args []interpreter.InterpretableV2, frame *interpreter.ExecutionFrame) ref.Val {
	outer := m.fields
	m.fields = 0
	value := args[0].Exec(frame)
	if types.IsError(value) {
		m.pay(m.size(value) * toProcess)
	} else if isInitializer(value) {
		if m.objects == nil {
			m.objects = map[ref.Val]float64{}
		}
		m.objects[value] = m.fields
		m.pay(toInitialize)
	}
	m.fields = outer
	return value
}

// operands lists the parts of a node that is no loop. A map's keys and values take turns.
func operands(node ast.Expr) (parts []ast.Expr) {
	switch node.Kind() {
	case ast.SelectKind:
		return []ast.Expr{node.AsSelect().Operand()}
	case ast.CallKind:
		if node.AsCall().IsMemberFunction() {
			parts = append(parts, node.AsCall().Target())
		}
		return append(parts, node.AsCall().Args()...)
	case ast.ListKind:
		return node.AsList().Elements()
	case ast.MapKind:
		for _, entry := range node.AsMap().Entries() {
			parts = append(parts, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, member := range node.AsStruct().Fields() {
			parts = append(parts, member.AsStructField().Value())
		}
	default:
	}
	return parts
}

// isConstant is true of a literal, and of a list or map of constants, which is built once.
func isConstant(node ast.Expr) bool {
	if node.Kind() != ast.ListKind && node.Kind() != ast.MapKind {
		return node.Kind() == ast.LiteralKind
	}
	for _, part := range operands(node) {
		if !isConstant(part) {
			return false
		}
	}
	return true
}
