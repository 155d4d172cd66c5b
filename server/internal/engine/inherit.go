package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// climb goes up the owners of a controller's write, for as long as worthReading keeps any violation.
// At each owner it calls visit with the violations that come from its template.
func (w *write) climb(ctx context.Context, violations []*violation,
	worthReading func(*violation, workload.Kind) bool, visit func(owner, []*violation) error,
) {
	if w.kind.Kind == "" || !w.run.isByController() {
		return
	}
	for level := 1; ; level++ {
		kind, isWorkload := w.ownerKind(level)
		violations = slices.DeleteFunc(violations, func(v *violation) bool { return !isWorkload || !v.isOpen() || !worthReading(v, kind) })
		if len(violations) == 0 {
			return
		}
		var traced []*violation
		err := w.readOwner(level, kind)
		if err == nil {
			traced, err = w.fromTemplate(ctx, level, violations)
		}
		if err == nil {
			violations = traced
			err = visit(w.link(level), violations)
		}
		if err == nil {
			continue
		}
		if _, gone := errors.AsType[goneError](err); gone && w.finishesDeletion() {
			// The pods of a deleted Job must still lose their finalizers, whatever let them in.
			for _, v := range w.carriedOver(ctx, violations) {
				v.excuseAsExisting()
			}
		}
		if !w.markUndecided(violations, nil, fmt.Errorf("an owner might excuse it: %w", err)) {
			for _, v := range violations {
				v.ownerErr = err
			}
		}
		return
	}
}

func (w *write) finishesDeletion() bool {
	return w.request.OldObject.Text("metadata", "deletionTimestamp") != "" && onlyChangesFinalizers(w.request)
}

// inheritExceptions lets the exceptions of a workload excuse what its controller makes from it.
func (w *write) inheritExceptions(ctx context.Context) {
	if len(w.entry.ownerReads) == 0 || !w.run.isByController() {
		return
	}
	inheritable := slices.DeleteFunc(slices.Clone(w.entry.exceptions), func(exception *Exception) bool {
		why, err := namespaceMismatch(exception.Filter.Matcher, w.request)
		_ = w.run.facts.takeErr() // Matching the owner meets it again.
		return !w.isInForce(exception) || why != "" || errors.Is(err, errAsked)
	})
	couldExcuse := func(exception *Exception, v *violation, kind workload.Kind) bool {
		return exception.covers(v.Code) && !slices.Contains(v.candidates, exception) && w.entry.ownerKinds[exception].Has(kind.GroupKind())
	}
	worthReading := func(v *violation, kind workload.Kind) bool {
		return slices.ContainsFunc(inheritable, func(exception *Exception) bool { return couldExcuse(exception, v, kind) })
	}
	w.climb(ctx, w.open(), worthReading, func(link owner, violations []*violation) error {
		var covering []*Exception
		for _, exception := range inheritable {
			covers, err := w.coversOwner(ctx, exception, link)
			if err != nil {
				return err
			}
			if covers && len(violations) == 0 {
				w.mismatches[exception] = fmt.Sprintf("it covers the owner %s, but the finding does not come from that template", link)
			} else if covers {
				covering = append(covering, exception)
				delete(w.mismatches, exception)
			}
		}
		for _, v := range violations {
			w.choose(ctx, v, covering)
		}
		return nil
	})
}

func (w *write) coversOwner(ctx context.Context, exception *Exception, link owner) (bool, error) {
	// Who wrote the owner is not known, but it got past the rule only if the conditions on the user held.
	if exception.Filter.Conditions.ReadsUser {
		if needed, err := w.neededExcuse(ctx, link); !needed {
			return false, err
		}
	}
	return w.coversStored(ctx, exception, link.kind, w.creating(link.kind, link.object))
}

// excusePodsOfOldWorkloads is existingViolations: allowPods. A workload is known to be older than
// the rule only by this: the rule judges its writes, and would not let it be created now.
func (w *write) excusePodsOfOldWorkloads(ctx context.Context) {
	kinds, violations := w.entry.ownerKinds[nil], w.open()
	if len(kinds) == 0 || len(violations) == 0 || !w.run.isByController() {
		return
	}
	if slices.ContainsFunc(w.entry.exceptions, func(exception *Exception) bool { return !w.isInForce(exception) }) {
		var outcome evaluation
		for _, v := range violations {
			outcome.Findings = append(outcome.Findings, v.Finding)
		}
		for i, v := range w.withAllExceptions(ctx, w.request, &outcome) {
			violations[i].undecided, violations[i].ownerErr = v.undecided, v.ownerErr
			if !v.isSurelyOpen() {
				violations[i] = nil
			}
		}
		violations = slices.DeleteFunc(violations, func(v *violation) bool { return v == nil })
	}
	worthReading := func(_ *violation, kind workload.Kind) bool { return kinds.Has(kind.GroupKind()) }
	w.climb(ctx, violations, worthReading, func(link owner, violations []*violation) error {
		refused, err := w.wouldRefuse(ctx, link)
		for _, v := range violations {
			if refused {
				v.excuseAsExisting()
			}
		}
		return err
	})
}

// isSurelyOpen is false too where an exception might have been found but for a fact.
func (v *violation) isSurelyOpen() bool {
	return v.isOpen() && len(v.undecided) == 0 && !isFactError(v.ownerErr)
}

// withAllExceptions excuses a request's findings as if no exception had expired.
func (w *write) withAllExceptions(ctx context.Context, request *rules.Request, outcome *evaluation) []*violation {
	other := w.run.newWrite(w.entry, request, w.call, outcome)
	other.withExpired = true
	other.applyExceptions(ctx)
	return other.violations
}

func (w *write) wouldRefuse(ctx context.Context, link owner) (bool, error) {
	outcome := w.judgeStored(ctx, link)
	if outcome.factErr != nil {
		return false, outcome.factErr
	}
	violations := w.withAllExceptions(ctx, w.creating(link.kind, link.object), &outcome)
	return slices.ContainsFunc(violations, func(v *violation) bool { return !v.Warning && v.isSurelyOpen() }), nil
}

// neededExcuse reports whether a stored object breaks the rule, and so cannot have got past it unnoticed.
func (w *write) neededExcuse(ctx context.Context, link owner) (bool, error) {
	outcome := w.judgeStored(ctx, link)
	return len(w.entry.ownFindings(&outcome)) > 0, outcome.factErr
}

// judgeStored runs the rule on a stored object as if it were created now. It finds nothing unless the entry
// sees every create and update of that object, whoever makes it.
func (w *write) judgeStored(ctx context.Context, link owner) evaluation {
	if w.entry.readsUser() {
		return evaluation{}
	}
	create := w.creating(link.kind, link.object)
	for _, request := range []*rules.Request{create, asUpdate(create)} {
		outcome := w.run.evaluate(ctx, w.entry, request, func(context.Context, *rules.Request) (rules.Result, error) { return rules.Result{}, nil })
		if outcome.Skipped != "" || outcome.err != nil || outcome.factErr != nil {
			return evaluation{factErr: outcome.factErr}
		}
	}
	outcome := w.run.invoke(ctx, w.entry, create, w.call)
	if !slices.ContainsFunc(outcome.Findings, func(finding rules.Finding) bool { return finding.Code != codeWouldMutate }) {
		return outcome
	}
	// An expression can pass every update too, and the object may then have got its template in one.
	update := asUpdate(create)
	var err error
	if update.OldObject, err = withoutTemplate(link.kind, link.object); err != nil {
		return evaluation{}
	}
	if updated := w.run.invoke(ctx, w.entry, update, w.call); len(w.entry.ownFindings(&updated)) == 0 {
		return evaluation{factErr: updated.factErr}
	}
	return outcome
}
