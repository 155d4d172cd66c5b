package rego

import (
	"fmt"
	"math"
	"math/big"
	"net"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"
)

// maxGenerated is four times the ports that there are, and takes some tens of MiB.
const maxGenerated = 1 << 18

// limitGenerators bounds the built-ins by which a few bytes of an object, such as 0.0.0.0/0, would fill the memory
// before the deadline.
var limitGenerators = sync.OnceFunc(func() {
	limit(ast.NumbersRange, func(operands []*ast.Term) float64 {
		return lengthOfRange(operands[0], operands[1], ast.InternedTerm(1))
	})
	limit(ast.NumbersRangeStep, func(operands []*ast.Term) float64 { return lengthOfRange(operands[0], operands[1], operands[2]) })
	limit(ast.NetCIDRExpand, func(operands []*ast.Term) float64 {
		text, _ := operands[0].Value.(ast.String)
		_, network, err := net.ParseCIDR(string(text))
		if err != nil {
			return 0
		}
		ones, bits := network.Mask.Size()
		return math.Ldexp(1, bits-ones)
	})
})

// limit takes a size that is 0 for operands which the built-in refuses itself.
func limit(builtin *ast.Builtin, size func(operands []*ast.Term) float64) {
	original := topdown.GetBuiltin(builtin.Name)
	topdown.RegisterBuiltinFunc(builtin.Name, func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		if size(operands) > maxGenerated {
			// Any other error would make the expression undefined, and so hide a violation.
			return topdown.Halt{Err: fmt.Errorf("%s: the result would have more than %d items", builtin.Name, maxGenerated)}
		}
		return original(call, operands, yield)
	})
}

func lengthOfRange(from, to, step *ast.Term) float64 {
	var values [3]*big.Int
	for i, term := range []*ast.Term{from, to, step} {
		var err error
		if values[i], err = builtins.BigIntOperand(term.Value, i+1); err != nil {
			return 0
		}
	}
	if values[2].Sign() <= 0 {
		return 0
	}
	steps := new(big.Int).Sub(values[1], values[0])
	length, _ := steps.Quo(steps.Abs(steps), values[2]).Float64()
	return length + 1
}
