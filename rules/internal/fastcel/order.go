package fastcel

import (
	"cmp"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"
)

// outcomes gives the results of a comparison for less, equal and greater.
func outcomes(function string) [3]Value {
	holds, fails := yes.value(), no.value()
	switch function {
	case operators.Less, "isLessThan":
		return [3]Value{holds, fails, fails}
	case operators.LessEquals:
		return [3]Value{holds, holds, fails}
	case operators.Greater, "isGreaterThan":
		return [3]Value{fails, fails, holds}
	case operators.GreaterEquals:
		return [3]Value{fails, holds, holds}
	default:
		return [3]Value{intValue(-1), intValue(0), intValue(1)}
	}
}

func orderInts(function string) binaryShortcut {
	results := outcomes(function)
	return func(_ *Run, a, b Value) (Value, bool) {
		left, leftIsInt := a.int()
		right, rightIsInt := b.int()
		return results[1+cmp.Compare(left, right)], leftIsInt && rightIsInt
	}
}

// orderQuantities must stand in for the library, whose comparison may change how its receiver is
// stored. That would race on a constant, and it shows in a later isInteger() of the same quantity.
func orderQuantities(function string, freshReceiver bool, leftNode, rightNode *node) binaryShortcut {
	results := outcomes(function)
	var knownLeft, knownRight *resource.Quantity
	if freshReceiver {
		knownLeft, knownRight = compact(leftNode.value.quantity()), compact(rightNode.value.quantity())
	}
	return func(r *Run, a, b Value) (Value, bool) {
		left, right := cmp.Or(knownLeft, a.quantity()), cmp.Or(knownRight, b.quantity())
		if left == nil || right == nil {
			return Value{}, false
		}
		receiver := *left
		order := receiver.Cmp(*right)
		if !freshReceiver && receiver != *left {
			return r.giveUp(), true
		}
		return results[1+order], true
	}
}

// compact returns an equal quantity that compares without big numbers, as 256Mi for 0.25Gi, or nil.
func compact(quantity *resource.Quantity) *resource.Quantity {
	if quantity == nil {
		return nil
	}
	original := *quantity
	canonical, err := resource.ParseQuantity(original.String())
	if err != nil || !canonical.Equal(original) {
		return nil
	}
	return &canonical
}

func makesQuantity(e ast.Expr) bool {
	return isCall(e, "quantity") || isCall(e, "add") || isCall(e, "sub")
}

func (v Value) quantity() *resource.Quantity {
	switch boxed := v.boxed.(type) {
	case apiservercel.Quantity:
		return boxed.Quantity
	case *apiservercel.Quantity:
		return boxed.Quantity
	default:
		return nil
	}
}

func parseQuantity(r *Run, v Value) (Value, bool) {
	text, ok := v.text()
	if !ok || !r.tryCharge(scanCost(uint64(len(text)))) {
		return Value{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return Value{}, true
	}
	return Value{boxed: apiservercel.Quantity{Quantity: &quantity}}, true
}
