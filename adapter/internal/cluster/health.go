package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
)

// State is how a cache stands.
type State string

// The states. A cache keeps trying in every one of them.
const (
	// Syncing: the cache is filling, or has lost its watch. Requests wait for it.
	Syncing State = "syncing"
	Synced  State = "synced"
	// NotServed: the cluster has no such kind.
	NotServed State = "not_served"
	Forbidden State = "forbidden"
	// Failed: the API server answered with some other error.
	Failed State = "failed"
)

// CacheHealth describes one cache.
type CacheHealth struct {
	// Kind is such as "apps/v1 StatefulSet".
	Kind          string    `json:"kind"`
	Namespace     string    `json:"namespace,omitempty"`
	Name          string    `json:"name,omitempty"`
	LabelSelector string    `json:"labelSelector,omitempty"`
	State         State     `json:"state"`
	Since         time.Time `json:"since"`
	Objects       int       `json:"objects"`
	// Bytes is the size of the objects' JSON.
	Bytes int    `json:"bytes"`
	Error string `json:"error,omitempty"`
}

// Healthy reports whether the cache tells the truth about the cluster, as it does about a missing kind.
func (h CacheHealth) Healthy() bool { return h.State == Synced || h.State == NotServed }

// Health describes every cache, in a stable order.
func (s *Source) Health() []CacheHealth {
	var all []CacheHealth
	for _, c := range s.caches.Load().all() {
		current := c.status.Load()
		health := CacheHealth{
			Kind: factquery.KindName(c.scope.kind), Namespace: c.scope.namespace, Name: c.scope.name, LabelSelector: c.scope.labelSelector,
			State: current.state, Since: current.since,
		}
		if current.store != nil {
			health.Objects, health.Bytes = current.store.Size()
		}
		if current.err != nil {
			health.Error = current.err.Error()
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
			if current := c.status.Load(); !current.answered && (current.err == nil || time.Since(current.since) < readyWait) {
				return notSynchronized(c, current)
			}
		}
	}
	return nil
}

// AwaitReady waits until every cache has been filled or refused. It gives up at any other failure.
func (s *Source) AwaitReady(ctx context.Context) error {
	for _, c := range s.caches.Load().all() {
		for current := c.status.Load(); !current.answered; current = c.status.Load() {
			if current.err != nil {
				return current.err
			}
			select {
			case <-current.replaced:
			case <-ctx.Done():
				return notSynchronized(c, current)
			}
		}
	}
	return nil
}
