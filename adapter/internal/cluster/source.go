// Package cluster answers fact queries from a live cluster: from watched caches where it can, and
// from the API server where it must.
package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// syncWait is the longest that a request waits for a cache.
	syncWait = 10 * time.Second

	// Live reads that stand in for a cache are limited, since any client of the cluster can cause them.
	standInsPerSecond = 200
	standInBurst      = 400
	// So are second looks at whether a kind has come to be served.
	rediscoveriesPerSecond = 20
)

// Options configure a Source. Each may be left out.
type Options struct {
	Logger  *zap.Logger
	Metrics prometheus.Registerer
	// Refresh is called when a query fits none of the reads, as after a policy reload. It must not block.
	Refresh func()
	// ReadOnly leaves access reviews unsupplied, since making one takes the verb create.
	ReadOnly bool
}

// Source is a facts.Cache of a cluster.
type Source struct {
	api           *api
	options       Options
	metrics       *metrics
	standIns      *rate.Limiter
	rediscoveries *rate.Limiter

	caches atomic.Pointer[cacheSet]
	// mutex orders the changes to caches. Lookups do not take it.
	mutex   sync.Mutex
	stopped bool
	running sync.WaitGroup
}

// cacheSet is replaced as a whole.
type cacheSet struct {
	// byKind has the narrowest cache first.
	byKind map[schema.GroupVersionKind][]*cache
	// schemas has a cache for each CustomResourceDefinition that was asked for, by name.
	// It is nil when no read declares schema queries.
	schemas map[string]*cache
}

func (c *cacheSet) all() []*cache {
	all := slices.Collect(maps.Values(c.schemas))
	for _, caches := range c.byKind {
		all = append(all, caches...)
	}
	return all
}

// New returns a source with no caches. It does not contact the cluster.
func New(config *rest.Config, options Options) (*Source, error) {
	api, err := newAPI(config)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	s := &Source{
		api: api, options: options,
		standIns:      rate.NewLimiter(standInsPerSecond, standInBurst),
		rediscoveries: rate.NewLimiter(rediscoveriesPerSecond, rediscoveriesPerSecond),
	}
	s.caches.Store(&cacheSet{})
	s.metrics = newMetrics(s.Health)
	if options.Metrics != nil {
		if err := options.Metrics.Register(s.metrics); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Run waits for the context to end, and then stops every cache. It returns nil.
func (s *Source) Run(ctx context.Context) error {
	<-ctx.Done()
	s.Stop()
	return nil
}

// Stop ends every cache for good. Later queries go to the API server.
func (s *Source) Stop() {
	s.mutex.Lock()
	s.stopped = true
	s.replace(&cacheSet{})
	s.mutex.Unlock()
	s.running.Wait()
}

// SetReads starts the caches that the reads need and stops the others. A cache that already holds
// what is needed runs on. Once it returns, no answer lacks a field that the reads declare.
func (s *Source) SetReads(reads []*gavelv1.Read) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stopped {
		return
	}
	current := s.caches.Load()
	next := &cacheSet{byKind: map[schema.GroupVersionKind][]*cache{}}
	for _, wanted := range plan(reads) {
		kind := wanted.scope.kind
		next.byKind[kind] = append(next.byKind[kind], s.reuseOrStart(current.byKind[kind], wanted))
	}
	if slices.ContainsFunc(reads, func(read *gavelv1.Read) bool { return read.GetSubject() == gavelv1.Read_SUBJECT_SCHEMA }) {
		next.schemas = map[string]*cache{}
		maps.Copy(next.schemas, current.schemas)
	}
	s.replace(next)
}

func (s *Source) reuseOrStart(running []*cache, wanted want) *cache {
	for _, c := range running {
		if c.scope == wanted.scope && c.keep.Includes(wanted.keep) {
			return c
		}
	}
	return s.start(wanted)
}

func (s *Source) start(wanted want) *cache {
	c := newCache(wanted, s.api, s.options.Logger)
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	s.running.Go(func() { c.run(ctx) })
	return c
}

func (s *Source) replace(next *cacheSet) {
	kept := next.all()
	for _, c := range s.caches.Swap(next).all() {
		if !slices.Contains(kept, c) {
			c.stop()
		}
	}
}
