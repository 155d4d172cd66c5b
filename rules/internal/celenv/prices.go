package celenv

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

const (
	// toCompareTwice is for each pair of bytes in a search that may compare all with all.
	toCompareTwice = 0.001
	// toSetUp is for a call that loads a time zone or a locale.
	toSetUp = 25
	// toInitialize is for the map that each Object{...} has.
	toInitialize = 5
)

var (
	precision = regexp.MustCompile(`%\.\d+`)
	// hugeExponent matches a quantity whose digits would all be written out to round or compare it.
	hugeExponent = regexp.MustCompile(`^[-+]?[\d.]*[eE][-+]?0*[1-9]\d{3,}$`)
)

// price is what a call may take in time and memory, from its arguments alone. They may have any type.
// A function that is not named here must be linear in them.
func (m *Meter) price(function string, args []ref.Val) float64 {
	first, last := args[0], args[len(args)-1]
	switch function {
	case "dyn", "type", "hasValue", "value", "first", "last", "optional.of", "optional.ofNonZeroValue", fastcel.AsOptional:
		return 0
	case "size":
		return float64(len(textOf(first))) * ToScan
	case operators.Equals, operators.NotEquals:
		if first == types.NullValue || last == types.NullValue || length(first) != length(last) {
			return 0
		}
		return m.size(args...) * ToHold
	case operators.In:
		if _, inList := last.(traits.Lister); !inList {
			return m.size(first) * ToHold
		} else if _, isText := first.(types.String); isText {
			return m.size(last) * ToHold
		}
		return m.comparisons(1, first, length(last), last)
	case "startsWith", "endsWith":
		return m.size(last) * ToHold
	case "contains":
		return (m.size(args...) + m.size(first)*m.size(last)*toCompareTwice) * ToHold
	case operators.Add, "slice":
		return m.size(args...) * ToHold
	case "sets.contains", "sets.intersects", "sets.equivalent", "distinct":
		return m.comparisons(length(first), first, length(last), last)
	case "lists.range":
		count, _ := first.(types.Int)
		return float64(max(count, 0))
	}
	return m.size(args...)*toProcess + m.surcharge(function, args)
}

// surcharge is for work or output beyond the size of the arguments.
func (m *Meter) surcharge(function string, args []ref.Val) (cost float64) {
	text := textOf(args[0])
	switch function {
	case "indexOf", "lastIndexOf", "includes":
		return m.size(args[0]) * m.size(args[1]) * toCompareTwice
	case "replace":
		return float64(strings.Count(text, textOf(args[1]))) * m.size(args[2]) * toProcess
	case "join":
		return length(args[0]) * m.size(args[1:]...) * toProcess
	case "format":
		for _, clause := range precision.FindAllString(text, int(length(args[1]))) {
			digits, _ := strconv.ParseFloat(clause[len("%."):], 64) // Too large a number is infinite.
			cost += digits * toProcess
		}
		return cost + length(args[1])*toSetUp
	case "quantity", "isQuantity":
		if hugeExponent.MatchString(text) {
			return math.Inf(1)
		}
		return m.size(args[0]) * m.size(args[0]) * toCompareTwice
	case "regex.extract", "regex.extractAll", "regex.replace":
		return m.extensionSearch(function, args)
	case "validate":
		return m.size(args[1])
	}
	if strings.HasPrefix(function, "get") && len(args) == 2 {
		return toSetUp
	}
	return 0
}

// comparisons is the price of comparing each of the values in a with each of those in b.
func (m *Meter) comparisons(inA float64, a ref.Val, inB float64, b ref.Val) float64 {
	return (m.size(a)*max(inB, 1) + m.size(b)*max(inA, 1)) * ToHold
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// length is 0 for all but lists and maps.
func length(value ref.Val) float64 {
	switch value.(type) {
	case traits.Lister, traits.Mapper:
		count, _ := value.(traits.Sizer).Size().(types.Int)
		return float64(count)
	}
	return 0
}
