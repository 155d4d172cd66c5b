package gatekeeper

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/mutation"
)

// loadMutators makes a policy of each mutator, so that Exceptions, explanations and metrics can name it.
// The Config must have been read.
func (l *loader) loadMutators() *mutation.Set {
	sources := l.byGroup[mutationsGroup]
	compiled, valid := make([]*mutation.Mutator, len(sources)), []*mutation.Mutator{}
	for i, source := range sources {
		if mutator, errs := mutation.Compile(source.Object); !l.refuse(source, errs...) {
			compiled[i], valid = mutator, append(valid, mutator)
		}
	}
	mutators := mutation.NewSet(valid)
	for i, source := range sources {
		policy := rules.Policy{Name: mutation.NameOf(source.Object), Documents: []int{source.index}, MatchPath: specPath.Child("applyTo")}
		for _, config := range l.byGroup[configGroup] {
			policy.Documents = append(policy.Documents, config.index)
		}
		switch mutator := compiled[i]; {
		case mutator == nil:
		case mutators.Conflict(mutator) != nil:
			l.warn(source, mutators.Conflict(mutator))
		default:
			l.warn(source, mutator.Warnings...)
			policy.Bindings = l.bindMutator(mutator)
		}
		l.compiled.Policies = append(l.compiled.Policies, policy)
	}
	return mutators
}

func (l *loader) bindMutator(mutator *mutation.Mutator) []rules.Binding {
	resources, isSent := mutator.Resources(l.catalog)
	if !isSent {
		return nil
	}
	exclusions := l.exclusions
	rule := &rules.Rule{Match: resources, Reads: mutator.Matcher.Reads(), Prefetch: mutator.Matcher.Prefetch()}
	rule.MutateWith(func(_ context.Context, request *rules.Request) (*rules.Object, rules.Result, error) {
		if why := exclusions.Mismatch(match.MutationWebhook, request); why != "" {
			return request.Object, rules.Result{Skipped: why}, nil
		}
		edited, why, err := mutator.Edit(request, match.Original)
		return edited, rules.Result{Skipped: why}, err
	})
	return []rules.Binding{{Rule: rule, RepeatGroup: mutationsGroup, ErrorReason: metav1.StatusReasonInternalError}}
}
