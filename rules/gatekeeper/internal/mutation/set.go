package mutation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
)

// Set is the mutators of one policy set.
type Set struct {
	// enabled are in the order in which they run.
	enabled   []*Mutator
	conflicts map[*Mutator]*field.Error
}

// NewSet disables the mutators that disagree about a field's shape, as Gatekeeper does.
func NewSet(mutators []*Mutator) *Set {
	sorted := slices.SortedFunc(slices.Values(mutators), func(a, b *Mutator) int { return strings.Compare(a.Name, b.Name) })
	conflicts := findConflicts(sorted)
	return &Set{slices.DeleteFunc(sorted, func(m *Mutator) bool { return conflicts[m] != nil }), conflicts}
}

// Conflict says why a mutator is disabled, or is nil.
func (s *Set) Conflict(m *Mutator) *field.Error { return s.conflicts[m] }

// ReadsNamespace reports whether MutateGenerated may ask for the request's Namespace.
func (s *Set) ReadsNamespace() bool {
	return slices.ContainsFunc(s.enabled, func(m *Mutator) bool { return m.Matcher.HasSource(match.Generated) && len(m.Matcher.Reads()) > 0 })
}

// MutateGenerated runs all mutators on the object of a request that expansion made, again and again, until a pass
// leaves it as it found it.
func (s *Set) MutateGenerated(ctx context.Context, request *rules.Request) (*rules.Request, error) {
	passes := len(s.enabled) + 1
	for range passes {
		before := request.Object
		for _, m := range s.enabled {
			edited, _, err := m.Edit(request, match.Generated)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", m.Name, err)
			}
			if edited != request.Object {
				request = request.WithObject(edited)
			}
		}
		if request.Object.SameAt(before) || ctx.Err() != nil {
			return request, ctx.Err()
		}
	}
	return nil, fmt.Errorf("the mutators still change the object in pass %d", passes)
}
