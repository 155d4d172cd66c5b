package celenv

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apiserver/pkg/cel/mutation"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/internal/patch"
)

// toPatchSlowly is for each byte that Kubernetes' patchers may be given, which take a hundred times as much memory.
const toPatchSlowly = 0.25

// applyMetered pays for a patch before it is applied.
func (e *Edit) applyMetered(ctx context.Context, result fastcel.Value, target patch.Target, item fieldpath.Path, inList []bool) error {
	m, live, options := e.input.Meter, target.Draft.Base(), e.options
	value, exported := result.Export()
	if !exported {
		return jsondoc.ErrTooLarge
	}
	cost, slowly := m.patchPrice(value, live), float64(live.Size())*toPatchSlowly
	if options.ReferenceOnly {
		cost += slowly
	}
	if err := m.Spend(cost); err != nil {
		return err
	}
	// Kubernetes' patchers do not start on a large value once the context is done.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options.HandedOver = func() {
		if m.Spend(slowly) != nil {
			cancel()
		}
	}
	err := e.applyPatch(ctx, patch.New(result, target, options), item, inList)
	return cmp.Or(m.Spend(0), err)
}

// patchPrice allows for each operation going through all of the target, and for each copy at the most that it can be.
func (m *Meter) patchPrice(result ref.Val, live jsondoc.Value) float64 {
	scan := float64(live.Size()) * ToScan
	if !isList(result) {
		return scan
	}
	var written []fieldpath.Path
	cost, added := scan, m.size(result)
	for _, each := range elements(result) {
		operation, isOperation := each.(*mutation.JSONPatchVal)
		if cost += scan; !isOperation || cost > m.left {
			continue
		}
		if operation.Op == "copy" || operation.Op == "move" {
			from, size := enclosing(live, pointerSteps(operation.From))
			if slices.ContainsFunc(written, func(path fieldpath.Path) bool {
				shared := min(len(path), len(from))
				return slices.Equal(path[:shared], from[:shared])
			}) {
				size += added
			}
			added += size
			cost += size*toPatchSlowly + float64(len(written))*ToHold
		}
		written = append(written, pointerSteps(operation.Path))
	}
	return cost
}

// enclosing follows a path as far as the first list, whose items other operations can shift.
func enclosing(value jsondoc.Value, path fieldpath.Path) (_ fieldpath.Path, size float64) {
	steps := 0
	for ; steps < len(path) && value.Kind() == jsondoc.Object && path[steps] != ""; steps++ {
		value = value.Member(path[steps])
	}
	return path[:steps], float64(value.Size())
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func pointerSteps(pointer string) fieldpath.Path {
	steps := strings.Split(pointer, "/")[1:]
	for i, step := range steps {
		steps[i] = pointerEscapes.Replace(step)
	}
	return steps
}
