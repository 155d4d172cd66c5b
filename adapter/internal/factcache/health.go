package factcache

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// CacheHealth describes one cache.
type CacheHealth struct {
	// Kind is such as "apps/v1 StatefulSet".
	Kind          string          `json:"kind"`
	Namespace     string          `json:"namespace,omitempty"`
	Name          string          `json:"name,omitempty"`
	LabelSelector string          `json:"labelSelector,omitempty"`
	State         informers.State `json:"state"`
	Since         time.Time       `json:"since"`
	Objects       int             `json:"objects"`
	// Bytes is the size of the objects' JSON.
	Bytes int    `json:"bytes"`
	Error string `json:"error,omitempty"`
}

// Healthy reports whether the cache tells the truth about the cluster, as it does about a missing kind.
func (h CacheHealth) Healthy() bool {
	return h.State == informers.Synced || h.State == informers.NotServed
}

// Health describes every cache, in a stable order.
func (s *Source) Health() []CacheHealth {
	var all []CacheHealth
	for _, c := range s.caches.Load().all {
		current := c.Status()
		health := CacheHealth{
			Kind: factquery.KindName(c.Scope.Kind), Namespace: c.Scope.Namespace, Name: c.Scope.Name, LabelSelector: c.Scope.LabelSelector,
			State: current.State, Since: current.Since,
		}
		if current.Store != nil {
			health.Objects, health.Bytes = current.Store.Size()
		}
		if current.Err != nil {
			health.Error = current.Err.Error()
		}
		all = append(all, health)
	}
	slices.SortFunc(all, func(a, b CacheHealth) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.LabelSelector, b.LabelSelector))
	})
	return all
}

// readyWait is how long a cache that keeps failing, with no refusal, may hold up all the other rules.
const readyWait = 30 * time.Second

// Ready returns nil once every cache of the latest reads has been filled, refused by the API server, or
// failing for readyWait. That, like a lost watch, fails only the rules that need the cache.
func (s *Source) Ready() error {
	for _, caches := range s.caches.Load().byKind {
		for _, c := range caches {
			if current := c.Status(); !current.Answered && (current.Err == nil || time.Since(current.Since) < readyWait) {
				return notSynchronized(c, current)
			}
		}
	}
	return nil
}

// AwaitReady waits until every cache has been filled or refused. It gives up at any other failure.
func (s *Source) AwaitReady(ctx context.Context) error {
	for {
		caches := s.caches.Load().all
		i := slices.IndexFunc(caches, func(c *informers.Informer) bool { return !c.Status().Answered })
		if i < 0 {
			return nil
		}
		if current := caches[i].Status(); !current.Answered {
			if current.Err != nil {
				return current.Err
			}
			select {
			case <-current.Outdated:
			case <-ctx.Done():
				return notSynchronized(caches[i], current)
			}
		}
	}
}

// Refusals returns why live reads have been forbidden after a time.
func (s *Source) Refusals(since time.Time) []string { return s.refusals.Texts(since) }

func (s *Source) noteRefusal(subject string, err error) {
	if err == nil || factquery.ReasonOf(err) == gavelv1.Unavailable_REASON_FORBIDDEN {
		s.refusals.Note(subject, err)
	}
}
