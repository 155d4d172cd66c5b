// Package facts answers a Gavel server's questions about a cluster.
package facts

import (
	"context"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A Source looks up facts. It is safe for concurrent use, and its facts must not be changed.
type Source interface {
	// Lookup always returns a fact for the query. When it cannot look, the fact is Unavailable.
	Lookup(context.Context, *gavelv1.Query) *gavelv1.Fact
}

// A Cache is a Source that can answer some queries at no cost, so that a client can attach them
// before it is asked.
type Cache interface {
	Source
	// Peek returns what Lookup would, or nil if that would take waiting or I/O.
	Peek(*gavelv1.Query) *gavelv1.Fact
}

// Found answers a query with objects, which must be sorted by namespace and name.
func Found(query *gavelv1.Query, objects *gavelv1.Objects) *gavelv1.Fact {
	return &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Found{Found: objects}}
}

// Unavailable says why a query has no answer.
func Unavailable(query *gavelv1.Query, reason gavelv1.Unavailable_Reason, detail string) *gavelv1.Fact {
	unavailable := &gavelv1.Unavailable{Reason: reason, Detail: detail}
	return &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Unavailable{Unavailable: unavailable}}
}
