package celenv

import (
	"context"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// What a byte costs, by what is done with it.
const (
	ToScan    = 0.001
	ToHold    = 0.01
	toProcess = 0.1

	// valueBytes is what any value counts for, besides its text.
	valueBytes = 16
	// toConvert is what it costs to make a Go value of one JSON value.
	toConvert = 0.25
)

// Meter is the budget of an author who is not trusted. Kubernetes charges a call once it has run, and nothing for
// a value that is used twice. A Meter is paid first, also for all that a new value holds, so it bounds time and memory.
//
// Costs are floats, whose products cannot overflow. The exported methods of a nil Meter charge nothing.
type Meter struct {
	ctx   context.Context
	limit uint64
	left  float64

	patterns map[string]*pattern
	// objects has the size of each Object{...}, which does not show its fields, and fields that of the one being built.
	objects map[ref.Val]float64
	fields  float64
	// evidence pays for explanations, so that asking for them changes no verdict.
	evidence *Meter
}

// NewMeter returns nil if there is no limit.
func NewMeter(ctx context.Context, limit uint64) *Meter {
	if limit == 0 {
		return nil
	}
	return &Meter{ctx: ctx, limit: limit, left: float64(limit)}
}

// Spend fails for good once the limit is passed or the context is done.
func (m *Meter) Spend(cost float64) error {
	if m == nil {
		return nil
	}
	if m.left -= cost; m.left < 0 {
		return interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: fmt.Sprintf("the cost limit of %d is exceeded", m.limit)}
	}
	return m.ctx.Err()
}

// SpendToConvert pays for showing JSON to CEL.
func (m *Meter) SpendToConvert(value jsondoc.Value) error {
	if m == nil {
		return nil
	}
	return m.Spend(countValues(value)*toConvert + float64(value.Size())*ToScan)
}

func countValues(value jsondoc.Value) float64 {
	count := 1.0
	for _, child := range value.Children() {
		count += countValues(child)
	}
	return count
}

// stop unwinds an expression. An error value would not do, since || and exists() go on after one.
type stop struct{ error }

func (m *Meter) pay(cost float64) {
	if err := m.Spend(cost); err != nil {
		panic(stop{err})
	}
}

// size is the bytes in values, counting each time that a part occurs. A number has none.
// It stops counting at a size that the budget cannot hold.
func (m *Meter) size(values ...ref.Val) float64 {
	w := walk{objects: m.objects, most: (m.left + 1) / ToHold}
	for _, value := range values {
		w.bytes -= valueBytes
		w.add(value)
	}
	return w.bytes
}

type walk struct {
	objects     map[ref.Val]float64
	bytes, most float64
}

func (w *walk) add(value any) {
	if w.bytes += valueBytes; w.bytes > w.most {
		return
	}
	switch value := value.(type) {
	case types.Bool, types.Int, types.Uint, types.Double, types.Null, types.Timestamp, types.Duration, apiservercel.Quantity:
	case string:
		w.bytes += float64(len(value))
	case types.String:
		w.bytes += float64(len(value))
	case types.Bytes:
		w.bytes += float64(len(value))
	case []any:
		for _, element := range value {
			w.add(element)
		}
	case map[string]any:
		for key, member := range value {
			w.bytes += float64(len(key))
			w.add(member)
		}
	case orderedMap:
		w.add(value.Value())
	case traits.Lister:
		for each := value.Iterator(); w.bytes <= w.most && each.HasNext() == types.True; {
			w.add(each.Next())
		}
	case traits.Mapper:
		for each := value.Iterator(); w.bytes <= w.most && each.HasNext() == types.True; {
			key := each.Next()
			w.add(key)
			w.add(value.Get(key))
		}
	case *types.Err:
		w.bytes += float64(len(value.Error()))
	case *types.Optional:
		if value.HasValue() {
			w.add(value.GetValue())
		}
	case ref.Val:
		w.addOpaque(value)
	}
}

func (w *walk) addOpaque(value ref.Val) {
	if isInitializer(value) {
		w.bytes += w.objects[value]
	} else if parsed, hasText := value.Value().(fmt.Stringer); hasText {
		// A URL, a version or an image is as large as the text that it was made of.
		w.bytes += float64(len(parsed.String()))
	}
}

func isInitializer(value ref.Val) bool {
	switch value.(type) {
	case *dynamic.ObjectVal, *mutation.JSONPatchVal:
		return true
	}
	return false
}
