package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gavel-policy/gavel/internal/grpc/badrequest"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/wire"
)

// suppliedFacts is a facts.Cache of a request's facts. It notes the queries that those do not answer.
type suppliedFacts struct {
	facts map[wire.QueryKey]*gavelv1.Fact

	mutex   sync.Mutex
	missing map[string]*gavelv1.Query
}

func newSuppliedFacts(facts []*gavelv1.Fact) (*suppliedFacts, error) {
	s := &suppliedFacts{facts: map[wire.QueryKey]*gavelv1.Fact{}, missing: map[string]*gavelv1.Query{}}
	// The first counts.
	for i, fact := range slices.Backward(facts) {
		query, err := wire.QueryOf(fact)
		if err != nil {
			return nil, badrequest.Error(fmt.Sprintf("facts[%d]", i), err.Error())
		}
		s.facts[wire.KeyOf(&query)] = fact
	}
	return s, nil
}

func (s *suppliedFacts) Peek(query *gavelv1.Query) *gavelv1.Fact {
	parsed, err := wire.QueryFrom(query)
	if err != nil {
		return factquery.Fact(query, nil, err)
	}
	return s.facts[wire.KeyOf(&parsed)]
}

func (s *suppliedFacts) Lookup(_ context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if fact := s.Peek(query); fact != nil {
		return fact
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.missing[query.String()] = query
	return factquery.Fact(query, nil, factquery.Errorf(gavelv1.Unavailable_REASON_NOT_SUPPLIED, ""))
}

// needs returns what to ask the client for, or nil if this round is to decide. It is for when all lookups have ended.
func (s *suppliedFacts) needs(ctx context.Context, lastRound bool) *gavelv1.Needs {
	if len(s.missing) == 0 || lastRound || ctx.Err() != nil {
		return nil
	}
	needs := &gavelv1.Needs{MaxRounds: manifestRounds}
	for _, key := range slices.Sorted(maps.Keys(s.missing)) {
		needs.Queries = append(needs.Queries, s.missing[key])
	}
	return needs
}
