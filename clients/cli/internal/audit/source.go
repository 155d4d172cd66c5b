package audit

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// source is the cluster as rules see it when they judge objects that are already stored.
type source struct {
	cluster facts.Source
	// ledgers are the kinds that hold quota usage.
	ledgers []*gavelv1.Kind
}

func newSource(reads []*gavelv1.Read, open func([]*gavelv1.Read) (facts.Source, error)) (*source, error) {
	s := &source{}
	var wanted []*gavelv1.Read
	for _, read := range reads {
		if read.GetLedger() {
			s.ledgers = append(s.ledgers, read.GetKind())
		} else if read.GetSubject() != gavelv1.Read_SUBJECT_ACCESS {
			wanted = append(wanted, read)
		}
	}
	var err error
	s.cluster, err = open(wanted)
	return s, err
}

func (s *source) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if fact := s.answerItself(query); fact != nil {
		return fact
	}
	return factquery.UnreadAsNotSupplied(s.cluster.Lookup(ctx, query))
}

func (s *source) Peek(query *gavelv1.Query) *gavelv1.Fact {
	fact := s.answerItself(query)
	if cache, isCache := s.cluster.(facts.Cache); isCache && fact == nil {
		return factquery.UnreadAsNotSupplied(cache.Peek(query))
	}
	return fact
}

func (s *source) answerItself(query *gavelv1.Query) *gavelv1.Fact {
	switch {
	case query.GetAccess() != nil:
		return facts.Unavailable(query, gavelv1.Unavailable_REASON_NOT_SUPPLIED, "an audit does not know who wrote an object")
	case slices.ContainsFunc(s.ledgers, func(kind *gavelv1.Kind) bool { return proto.Equal(kind, query.GetObjects().GetKind()) }):
		// A stored object is already counted, and would be charged a second time.
		return facts.Found(query, &gavelv1.Objects{ClusterScoped: true})
	default:
		return nil
	}
}
