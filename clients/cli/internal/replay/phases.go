package replay

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// replay runs as much of admission as the record stands for. A cluster asks twice about a write,
// and what it sends to be validated has been through the old mutations, not the proposed ones.
func (r *Replayer) replay(ctx context.Context, entry *traffic.Entry, about *subject) *rerun {
	t := input{entry: entry, about: about, phase: entry.Phase, admission: entry.Admission}
	switch {
	case entry.Phase == phaseValidate:
		return r.replayValidation(ctx, t)
	case entry.Phase == phaseBoth:
		return r.run(ctx, t)
	case entry.Final || !entry.Decision.GetAllowed():
		// No record of validation follows, so this one has to tell.
		t.phase = phaseBoth
		return r.run(ctx, t)
	default:
		again := r.run(ctx, t)
		r.mutations.add(keyOf(entry, about), r.mutationOf(entry, again))
		return again
	}
}

func (r *Replayer) mutationOf(entry *traffic.Entry, again *rerun) *mutation {
	m := &mutation{time: entry.Time, facts: entry.Facts, patched: entry.Decision.GetJsonPatch() != ""}
	if again.objectUnknown {
		for _, finding := range again.decision.GetFindings() {
			if finding.GetUnknown() {
				m.unknown = append(m.unknown, finding)
			}
		}
	} else if again.decision.GetAllowed() {
		if m.recorded, m.proposed = divergingObjects(entry, again); m.proposed != nil {
			m.rules = r.mutatorsToBlame(entry, again)
		}
	}
	return m
}

func (r *Replayer) replayValidation(ctx context.Context, t input) *rerun {
	earlier := r.mutations.find(keyOf(t.entry, t.about), t.entry.Time)
	switch {
	case earlier == nil:
		return r.replayAlone(ctx, t)
	case earlier.unknown != nil:
		return &rerun{decision: &gavelv1.Decision{Verdict: gavelv1.Verdict_VERDICT_UNKNOWN, Findings: earlier.unknown}, objectUnknown: true}
	case earlier.proposed != nil:
		object, clean := rebase(earlier.recorded, earlier.proposed, t.about.object)
		if !clean {
			return cannotRun("the changed mutation overlaps what the cluster did to the object afterwards", earlier.rules...)
		}
		t.admission = proto.CloneOf(t.admission)
		t.admission.Object = gavelv1.JSONObject(object)
	}
	t.otherPhaseFacts = earlier.facts
	return r.run(ctx, t)
}

// replayAlone is for a record of validation with no record of mutation before it.
func (r *Replayer) replayAlone(ctx context.Context, t input) *rerun {
	changed := r.changedMutators(t.entry)
	switch {
	case len(changed) == 0:
		return r.run(ctx, t)
	case slices.ContainsFunc(t.entry.Rules, func(rule record.Rule) bool { return rule.Mutates && r.maySelect(ctx, rule, t) }):
		return cannotRun("the log lacks the object as it was before mutation", changed...)
	default:
		// Nothing mutated the object, so it is what the proposed mutations would have been given.
		t.phase = phaseBoth
		return r.run(ctx, t)
	}
}

// maySelect is false only if the rule certainly passed the request over. Its object selector cannot tell:
// one such as "has no team label" no longer selects what the rule has mutated.
func (r *Replayer) maySelect(ctx context.Context, rule record.Rule, t input) bool {
	if rule.NamespaceSelector == "" || t.about.namespace == "" {
		return true
	}
	selector, err := labels.Parse(rule.NamespaceSelector)
	namespace := r.namespaceOf(ctx, t)
	return err != nil || !namespace.IsSet() || selector.Matches(labels.Set(namespace.Get("metadata", "labels").StringMap()))
}

func (r *Replayer) namespaceOf(ctx context.Context, t input) jsondoc.Value {
	query := factquery.Named(factquery.NamespaceKind, "", t.about.namespace)
	var answer *gavelv1.Fact
	if i := slices.IndexFunc(t.entry.Facts, func(fact record.Fact) bool { return !fact.Redacted && proto.Equal(fact.GetQuery(), query) }); i >= 0 {
		answer = t.entry.Facts[i].Fact
	} else if r.State != nil {
		answer = r.State.Lookup(ctx, query)
	}
	if items := answer.GetFound().GetItems(); len(items) > 0 {
		return parse(admissions.Text(items[0]))
	}
	return jsondoc.Value{}
}
