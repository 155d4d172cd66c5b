package adapter

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/clients/facts"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// NewSource returns facts from a live cluster, for judging objects outside admission. It returns once
// it has cached what the reads declare, and keeps that current until the context ends. Any other
// query goes to the API server.
//
// It only gets, lists and watches, so access reviews are answered as not supplied.
func NewSource(ctx context.Context, config *rest.Config, reads []*gavelv1.Read) (facts.Cache, error) {
	source, err := factcache.New(config, factcache.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	source.SetReads(reads)
	if err := source.AwaitReady(ctx); err != nil {
		source.Stop()
		return nil, err
	}
	context.AfterFunc(ctx, source.Stop)
	return source, nil
}
