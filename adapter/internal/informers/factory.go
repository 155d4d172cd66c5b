// Package informers runs all of the adapter's watches, as client-go informers that the fact caches
// and the ledger share.
package informers

import (
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

// Spec says what an informer watches, and what it keeps of each object.
type Spec struct {
	Scope   factquery.Scope
	Fields  factquery.Projection
	Indexes []string
	// Whole also keeps whole objects, which only subscribers see.
	Whole bool
	// MetadataOnly fetches no content, and keeps only what identifies an object.
	MetadataOnly bool
}

// replaces reports whether an informer of s can take the place of one of other.
func (s Spec) replaces(other Spec) bool {
	return s.Scope == other.Scope && s.MetadataOnly == other.MetadataOnly && s.Fields.Includes(other.Fields) && (s.Whole || !other.Whole)
}

// feeds reports whether an informer of s has all that a subscriber asks for.
func (s Spec) feeds(subscriber Spec) bool {
	return s.Scope == subscriber.Scope && (subscriber.MetadataOnly || !s.MetadataOnly && (s.Whole || s.Fields.Includes(subscriber.Fields)))
}

// Factory runs an informer for each cache, and for each subscription that no other informer feeds.
// Unlike client-go's factory, it stops an informer that is no longer needed.
type Factory struct {
	*Mapper
	// Changed, if it is set before any informer runs, is called when one's objects or status change. It must not block.
	Changed func()
	logger  *zap.Logger

	mu            sync.Mutex
	caches        []*Informer
	subscriptions []*Spec
	running       []*Informer
	stopped       bool
	goroutines    sync.WaitGroup
}

// NewFactory returns a factory that runs no informer yet.
func NewFactory(client *kubeclient.Client, logger *zap.Logger) *Factory {
	return &Factory{Mapper: &Mapper{client: client}, Changed: func() {}, logger: logger}
}

// SetCaches returns an informer for each spec, and gives up those of the last call. An informer that
// already has what a spec needs runs on. It must not be called after Stop.
func (f *Factory) SetCaches(specs []Spec) []*Informer {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.caches = make([]*Informer, len(specs))
	for i, spec := range specs {
		f.caches[i] = f.reuseOrStart(spec)
	}
	f.reconcile()
	return f.caches
}

// Stop ends every informer and subscription for good.
func (f *Factory) Stop() {
	f.update(func() { f.stopped, f.caches, f.subscriptions = true, nil, nil })
	f.goroutines.Wait()
}

func (f *Factory) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.stopped {
		change()
		f.reconcile()
	}
}

// reconcile starts the informers that subscriptions lack, and stops those that nothing needs.
func (f *Factory) reconcile() {
	needed := slices.Clone(f.caches)
	for _, spec := range f.subscriptions {
		if feeding(needed, *spec) == nil {
			needed = append(needed, f.reuseOrStart(*spec))
		}
	}
	for _, informer := range f.running {
		if !slices.Contains(needed, informer) {
			informer.stop()
		}
	}
	f.running = needed
}

func feeding(informers []*Informer, subscriber Spec) *Informer {
	if i := slices.IndexFunc(informers, func(informer *Informer) bool { return informer.feeds(subscriber) }); i >= 0 {
		return informers[i]
	}
	return nil
}

func (f *Factory) reuseOrStart(spec Spec) *Informer {
	for _, informer := range f.running {
		if informer.replaces(spec) {
			return informer
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	informer := newInformer(spec, f, stop)
	f.goroutines.Go(func() { informer.run(ctx) })
	return informer
}
