package simulator

import (
	"context"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// UnreadAsUnknown makes a fact that could not be read give the verdict unknown. In admission its rule would fail,
// and so deny or be ignored, but that says nothing of what a write would meet later.
func UnreadAsUnknown(source facts.Cache) facts.Cache { return unreadAsUnknown{source} }

type unreadAsUnknown struct{ source facts.Cache }

func (u unreadAsUnknown) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	return factquery.UnreadAsNotSupplied(u.source.Lookup(ctx, query))
}

func (u unreadAsUnknown) Peek(query *gavelv1.Query) *gavelv1.Fact {
	return factquery.UnreadAsNotSupplied(u.source.Peek(query))
}
