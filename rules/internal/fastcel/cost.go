package fastcel

import (
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/library"
)

// Upper bounds on the fixed charges of the reference's cost tracker.
const (
	readCost = common.SelectAndIdentCost
	// qualifierCost covers the operand too, which is charged as a read when it is computed.
	qualifierCost = 2 * readCost
	// callCost also covers the rounding up of a cost that grows with a size.
	callCost = 1
	// stepCost is a macro's work on its accumulator in one turn, and appendCost its list of one item.
	stepCost   = 2*readCost + 2*callCost
	appendCost = common.ListCreateBaseCost
	// loopCost is a macro's work before and after: its first value, last condition and result.
	loopCost = common.ListCreateBaseCost + stepCost
	// newListCost is charged by the functions that return a new list.
	newListCost = common.ListCreateBaseCost + callCost

	// maxFactor is past every limit, yet its square does not overflow.
	maxFactor = 1 << 30

	bytesPerUnit        = 1 / common.StringTraversalCostFactor
	patternBytesPerUnit = 1 / common.RegexStringLengthCostFactor
)

func scanCost(size uint64) uint64 { return size/bytesPerUnit + 1 }

func searchCost(text, part uint64) uint64 { return scanCost(text) * scanCost(part) }

func patternCost(text, pattern uint64) uint64 {
	return scanCost(text+1) * (pattern/patternBytesPerUnit + 1)
}

// costBefore bounds what cel-go and its extensions charge for a call's arguments.
func (f *function) costBefore(args []Value) uint64 {
	switch f.name {
	case overloads.Contains:
		return searchCost(args[0].size(), args[1].size())
	case overloads.Matches:
		return patternCost(args[0].size(), args[1].size())
	case "sets.contains", "sets.intersects", "sets.equivalent":
		return 2 * min(args[0].size(), maxFactor) * min(args[1].size(), maxFactor)
	case "distinct", "sort", "@sortByAssociatedKeys":
		return pairwiseCost(args[len(args)-1])
	case "flatten":
		return flattenCost(args)
	}
	var sizes uint64
	for _, arg := range args {
		sizes += arg.size()
	}
	return scanCost(sizes)
}

// pairwiseCost and flattenCost give up on the arguments that make the reference's tracker panic.
func pairwiseCost(items Value) uint64 {
	_, native := items.count()
	if _, foreign := items.boxed.(traits.Lister); !native && !foreign {
		return gaveUp
	}
	count := min(items.size(), maxFactor)
	return 3*count*count + newListCost
}

func flattenCost(args []Value) uint64 {
	depth, isInt := int64(1), true
	if len(args) == 2 {
		depth, isInt = args[1].int()
	}
	if !isInt {
		return gaveUp
	}
	return uint64(min(max(depth, 1), maxFactor))*min(args[0].size(), maxFactor) + newListCost
}

// costAfter adds what depends on the result, and Kubernetes' charge for its own functions.
func (f *function) costAfter(args []ref.Val, result ref.Val) uint64 {
	switch f.name {
	case "slice", "reverse", "lists.range":
		return Of(result).size() + newListCost
	}
	if cost := new(library.CostEstimator).CallCost(f.name, f.overload, args, result); cost != nil {
		return *cost
	}
	return 0
}
