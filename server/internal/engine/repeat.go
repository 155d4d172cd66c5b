package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// repeat runs the entries of a repeat group, which are among the candidates, until a pass leaves the object as it found it.
func (r *run) repeat(ctx context.Context, group string, candidates []*Entry) {
	for pass := 1; ; pass++ {
		before := r.request.Object
		var lastToChange *Entry
		for _, entry := range candidates {
			if entry.RepeatGroup != group || entry.Rule.Mutate == nil || ctx.Err() != nil {
				continue
			}
			input := r.request
			if pass == 1 {
				r.mutate(ctx, entry)
			} else {
				r.mutateAgain(ctx, entry)
			}
			if r.request != input {
				lastToChange = entry
			}
		}
		if r.request.Object.SameAt(before) || r.denied() {
			return
		}
		if pass > 1 && pass > r.engine.sizeOf(group) {
			r.refuseUnsettled(lastToChange, before, pass)
			return
		}
	}
}

func (e *Engine) sizeOf(repeatGroup string) (size int) {
	for _, entry := range e.entries {
		if entry.RepeatGroup == repeatGroup {
			size++
		}
	}
	return size
}

// mutateAgain leaves the entry one record, and adds a step only if there is news.
func (r *run) mutateAgain(ctx context.Context, entry *Entry) {
	input, records, steps := r.request, len(r.judged), len(r.decision.GetSteps())
	earlier := slices.IndexFunc(r.judged, func(j judged) bool { return j.entry == entry })
	r.mutate(ctx, entry)
	isNews := len(r.judged) > records
	if isNews && earlier >= 0 {
		latest := r.judged[records]
		r.judged = r.judged[:records]
		isNews = r.request != input || !slices.EqualFunc(latest.findings, r.judged[earlier].findings, func(a, b *gavelv1.Finding) bool { return a.GetMessage() == b.GetMessage() })
		if len(latest.findings) > 0 {
			r.judged[earlier] = latest
		}
	}
	if !isNews {
		r.decision.Steps = r.decision.GetSteps()[:steps]
	}
}

// refuseUnsettled blames one entry for all that the last pass changed. No exception excuses that, since one that
// spares the object the entry's edit has already ended the repetition.
func (r *run) refuseUnsettled(entry *Entry, before *rules.Object, pass int) {
	outcome := evaluation{err: fmt.Errorf("the mutations do not settle: pass %d still changes %s", pass, listPaths(jsonpatch.Diff(root(before), root(r.request.Object))))}
	r.forget(entry)
	r.record(entry, gavelv1.Phase_PHASE_MUTATE, &outcome, entry.findings(&outcome), nil)
}
