package factcache

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A namespace's own policies read from the API server. These keep one namespace from using up the adapter's
// share of it, or the time that the cluster's rules need for the same request.
const (
	namespaceReadsPerSecond = 50
	namespaceReadBurst      = 200
	namespaceReadTimeout    = 2 * time.Second
	maxLimitedNamespaces    = 4096
)

// isForNamespace reports whether only a namespace's own policies can have asked a fresh query.
func (s *Source) isForNamespace(query *gavelv1.ObjectQuery) bool {
	fresh := s.fresh.Load()
	// Callers and audits hold up no write.
	if fresh == nil || s.isView || s.options.ReadOnly {
		return false
	}
	coveredBy := func(namespaced bool) bool {
		return slices.ContainsFunc(*fresh, func(read *gavelv1.Read) bool {
			return read.GetNamespaced() == namespaced && factquery.ScopeOf(read).Contains(factquery.ScopeOf(query))
		})
	}
	return coveredBy(true) && (query.GetName() == "" || !coveredBy(false))
}

func (s *Source) readForNamespace(ctx context.Context, query *gavelv1.ObjectQuery) (*gavelv1.Objects, error) {
	limiter, isKnown := s.namespaceLimiters.Get(query.GetNamespace())
	if !isKnown {
		limiter = rate.NewLimiter(namespaceReadsPerSecond, namespaceReadBurst)
		s.namespaceLimiters.Add(query.GetNamespace(), limiter)
	}
	if !limiter.(*rate.Limiter).Allow() {
		return nil, factquery.Errorf(gavelv1.Unavailable_REASON_NOT_SYNCED, "the namespace's own policies have passed their limit of %d reads a second", namespaceReadsPerSecond)
	}
	ctx, cancel := context.WithTimeout(ctx, namespaceReadTimeout)
	defer cancel()
	return s.readLive(ctx, query, nil, causeNamespace)
}
