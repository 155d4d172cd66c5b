// Package factcache answers fact queries from a live cluster: from informers' caches where it can,
// and from the API server where it must.
package factcache

import (
	"cmp"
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
	"k8s.io/utils/lru"

	"github.com/gavel-policy/gavel/adapter/internal/failures"
	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// client-go's default of 5 requests a second would throttle admission itself.
	clientQPS   = 500
	clientBurst = 1000

	// syncWait is the longest that a request waits for a cache.
	syncWait = 10 * time.Second

	// Live reads in place of a cache are limited, since any client of the cluster can cause them.
	liveReadsPerSecond = 200
	liveReadBurst      = 400
	// So are second looks at whether a kind has come to be served.
	rediscoveriesPerSecond = 20
	// And those at an object that a policy names. A few serve someone who has just created it.
	secondLooksPerSecond = 1
	secondLookBurst      = 10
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
	*sharedCaches
	client *kubeclient.Client
	// isView is set by ForCallers.
	isView             bool
	options            Options
	metrics            *metrics
	liveReadLimiter    *rate.Limiter
	rediscoveryLimiter *rate.Limiter
	secondLookLimiter  *rate.Limiter
	namespaceLimiters  *lru.Cache

	refusals failures.Recent
}

type sharedCaches struct {
	informers *informers.Factory
	caches    atomic.Pointer[cacheSet]
	// fresh are the reads that need no cache.
	fresh atomic.Pointer[[]*gavelv1.Read]
	// mutex orders the changes to caches. Lookups do not take it.
	mutex   sync.Mutex
	stopped bool
}

// cacheSet is replaced as a whole.
type cacheSet struct {
	planned []informers.Spec
	all     []*informers.Informer
	// byKind has the narrowest cache first.
	byKind map[schema.GroupVersionKind][]*informers.Informer
	// schemas has a cache for each CustomResourceDefinition that was asked for, by name.
	// It is nil when no read declares schema queries.
	schemas map[string]*informers.Informer
}

// New returns a source with no caches. It does not contact the cluster.
func New(config *rest.Config, options Options) (*Source, error) {
	s, err := newSource(config, clientBurst, options)
	if err != nil {
		return nil, err
	}
	s.sharedCaches = &sharedCaches{informers: informers.NewFactory(s.client, s.options.Logger)}
	s.caches.Store(&cacheSet{})
	if options.Metrics != nil {
		if err := options.Metrics.Register(s.metrics); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func newSource(config *rest.Config, burst int, options Options) (*Source, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.RateLimiter = clientQPS, burst, nil
	config.Timeout = 0 // It would cut watches short.
	client, err := kubeclient.New(config)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	s := &Source{
		client: client, options: options,
		liveReadLimiter:    rate.NewLimiter(liveReadsPerSecond, liveReadBurst),
		rediscoveryLimiter: rate.NewLimiter(rediscoveriesPerSecond, rediscoveriesPerSecond),
		secondLookLimiter:  rate.NewLimiter(secondLooksPerSecond, secondLookBurst),
		namespaceLimiters:  lru.New(maxLimitedNamespaces),
	}
	s.metrics = newMetrics(s.Health)
	return s, nil
}

// Informers returns the factory behind the caches, for others to share.
func (s *Source) Informers() *informers.Factory { return s.informers }

// Stop ends every informer for good. Later queries go to the API server.
func (s *Source) Stop() {
	s.mutex.Lock()
	s.stopped = true
	s.caches.Store(&cacheSet{})
	s.mutex.Unlock()
	s.informers.Stop()
}

// SetReads starts the caches that the reads need and stops the others. A cache that already holds
// what is needed runs on. Once it returns, no answer lacks a field that the reads declare.
func (s *Source) SetReads(reads []*gavelv1.Read) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.fresh.Store(new(slices.DeleteFunc(slices.Clone(reads), func(read *gavelv1.Read) bool { return !read.GetFresh() })))
	readsSchemas := slices.ContainsFunc(reads, func(read *gavelv1.Read) bool { return read.GetSubject() == gavelv1.Read_SUBJECT_SCHEMA })
	if !s.stopped {
		s.setCaches(plan(reads), readsSchemas, slices.Collect(maps.Keys(s.caches.Load().schemas)))
	}
}

func (s *Source) setCaches(planned []informers.Spec, readsSchemas bool, crds []string) {
	next, specs := &cacheSet{planned: planned, byKind: map[schema.GroupVersionKind][]*informers.Informer{}}, slices.Clone(planned)
	if readsSchemas {
		next.schemas = map[string]*informers.Informer{}
		for _, name := range crds {
			specs = append(specs, informers.Spec{Scope: factquery.Scope{Kind: factquery.CRDKind, Name: name}, Fields: factquery.SchemaProjection})
		}
	}
	next.all = s.informers.SetCaches(specs)
	for i, c := range next.all {
		if i < len(planned) {
			next.byKind[c.Scope.Kind] = append(next.byKind[c.Scope.Kind], c)
		} else {
			next.schemas[c.Scope.Name] = c
		}
	}
	s.caches.Store(next)
}
