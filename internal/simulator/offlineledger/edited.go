package offlineledger

import (
	"context"

	"github.com/gavel-policy/gavel/clients/facts"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Edited passes each of a source's answers through edit, which must not change the fact it gets, and must return nil for nil.
func Edited(source facts.Cache, edit func(*gavelv1.Fact) *gavelv1.Fact) facts.Cache {
	return edited{source, edit}
}

type edited struct {
	source facts.Cache
	edit   func(*gavelv1.Fact) *gavelv1.Fact
}

func (e edited) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	return e.edit(e.source.Lookup(ctx, query))
}

func (e edited) Peek(query *gavelv1.Query) *gavelv1.Fact { return e.edit(e.source.Peek(query)) }
