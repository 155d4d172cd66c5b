package replay

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// recordedFacts answers from a record, and then from the state. Unlike gavel check it makes up no
// Namespace by itself: the real one had labels.
type recordedFacts struct {
	set      *gavelv1.DescribeResponse
	recorded []record.Fact
	state    facts.Source

	mutex sync.Mutex
	// missed are the queries that got no answer, and replaced those that the state answered.
	missed, replaced []*gavelv1.Fact
}

// usable lists the recorded facts that hold all that the policy set may read of them.
func (f *recordedFacts) usable() (usable []*gavelv1.Fact) {
	for _, fact := range f.recorded {
		if f.whyUnusable(fact) == "" {
			usable = append(usable, fact.Fact)
		}
	}
	return usable
}

const notRecorded = "it is not in the log"

func (f *recordedFacts) whyUnusable(fact record.Fact) string {
	switch {
	case fact.Redacted:
		return "it is redacted in the log"
	case fact.GetUnavailable().GetReason() == gavelv1.Unavailable_REASON_NOT_SUPPLIED:
		return notRecorded
	case len(fact.Fields) > 0 && len(fact.GetFound().GetItems()) > 0 &&
		!factquery.ProjectionOf(fact.Fields).Includes(factquery.ProjectionOf(record.FieldsRead(f.set, fact.GetQuery()))):
		return "the log has only some of its fields"
	default:
		return ""
	}
}

// Lookup is asked only for what usable did not give.
func (f *recordedFacts) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	why := notRecorded
	if i := slices.IndexFunc(f.recorded, func(fact record.Fact) bool { return proto.Equal(fact.GetQuery(), query) }); i >= 0 {
		why = f.whyUnusable(f.recorded[i])
	}
	answer := facts.Unavailable(query, gavelv1.Unavailable_REASON_NOT_SUPPLIED, why)
	if f.state != nil {
		answer = f.state.Lookup(ctx, query)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if answer.GetUnavailable().GetReason() == gavelv1.Unavailable_REASON_NOT_SUPPLIED {
		f.missed = append(f.missed, answer)
	} else {
		f.replaced = append(f.replaced, answer)
	}
	return answer
}

// readBy returns the first of the facts that a step asked for, or nil.
func readBy(step *gavelv1.Step, among []*gavelv1.Fact) *gavelv1.Fact {
	for _, fact := range among {
		if slices.ContainsFunc(step.GetRead(), func(query *gavelv1.Query) bool { return proto.Equal(query, fact.GetQuery()) }) {
			return fact
		}
	}
	return nil
}
