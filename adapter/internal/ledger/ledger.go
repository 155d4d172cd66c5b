// Package ledger makes decisions' charges and claims hold under concurrency, by recording them in
// the API server with conditional writes. It knows no rule's policy: the server measures every object.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/claims"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// DefaultExpiry is how long a write that was admitted, and never seen stored, keeps what it took.
	DefaultExpiry = time.Minute
	// DefaultRecountInterval is how often every quota is recounted, whether or not anything was seen to change.
	DefaultRecountInterval = time.Minute

	// The API server abandons a write after 34 s. With a shorter expiry, a write can outlive its reservation.
	safeExpiry  = 35 * time.Second
	minDuration = time.Second
	// discoveryInterval is how soon a new kind that may hold claims is watched.
	discoveryInterval = 10 * time.Second
)

// Options configure a Ledger. Installation, Logger, Metrics and the durations may be left out.
type Options struct {
	Config *rest.Config
	// Informers are shared with the fact caches.
	Informers *informers.Factory
	// Decider measures stored objects, and Facts answers what it asks meanwhile.
	Decider gavel.Decider
	Facts   facts.Source
	// Namespace holds the Lease that elects the replica that recounts.
	Namespace string
	// Installation keeps that Lease, and the claims, apart from those of other installations.
	Installation    string
	Logger          *zap.Logger
	Metrics         prometheus.Registerer
	Expiry          time.Duration
	RecountInterval time.Duration
}

// Ledger commits the effects of decisions. It is safe for concurrent use.
type Ledger struct {
	options  Options
	env      effects.Env
	leases   coordinationv1.LeasesGetter
	quotas   storage.Store[*quotaapi.Quota]
	reserver *quota.Reserver
	claimer  *claims.Claimer

	plan        atomic.Pointer[effects.Plan]
	planChanged trigger.Trigger
	// counted is the revision under which this replica, as the leader, has recounted every quota.
	counted atomic.Pointer[string]

	commits      *prometheus.CounterVec
	leader       prometheus.Gauge
	quotaMetrics *quota.Metrics
}

// New returns a Ledger that has not yet called the API server.
func New(options Options) (*Ledger, error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	options.Expiry = cmp.Or(options.Expiry, DefaultExpiry)
	options.RecountInterval = cmp.Or(options.RecountInterval, DefaultRecountInterval)
	switch {
	case options.Expiry < minDuration:
		return nil, fmt.Errorf("the reservation expiry is %s: it must be at least %s, and is only safe from %s", options.Expiry, minDuration, safeExpiry)
	case options.RecountInterval < minDuration:
		return nil, fmt.Errorf("the recount interval is %s: it must be at least %s", options.RecountInterval, minDuration)
	case options.Namespace == "":
		return nil, errors.New("the ledger needs a namespace for its Lease")
	case options.Expiry < safeExpiry:
		options.Logger.Warn("the reservation expiry is unsafe: a slow write can outlive it, and pass a quota or repeat a unique value",
			zap.Stringer("expiry", options.Expiry), zap.Stringer("safeFrom", safeExpiry))
	}
	config := rest.CopyConfig(options.Config)
	// Batching and pacing bound the ledger's calls. A limiter here would only hold up admissions.
	config.QPS, config.RateLimiter = -1, nil
	client, err := kubeclient.New(config)
	if err != nil {
		return nil, err
	}
	l := newLedger(options, storage.NewReader(client), quota.NewStore(client), claims.NewStore(client), quota.TermsFor(options.Expiry-safeExpiry))
	l.leases, err = coordinationv1.NewForConfig(config)
	return l, err
}

func newLedger(options Options, objects storage.Reader, quotas storage.Store[*quotaapi.Quota], valueClaims storage.Store[*claims.ValueClaim], terms quota.AllowanceTerms) *Ledger {
	options.Installation = cmp.Or(options.Installation, installation.DefaultName)
	registry := cmp.Or[prometheus.Registerer](options.Metrics, prometheus.NewRegistry())
	metrics := promauto.With(registry)
	l := &Ledger{
		options: options, quotas: quotas, planChanged: trigger.New(), quotaMetrics: quota.NewMetrics(registry),
		commits: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gavel_ledger_commits_total", Help: "Decisions with charges or claims, by what became of them.",
		}, []string{"result"}),
		leader: metrics.NewGauge(prometheus.GaugeOpts{Name: "gavel_ledger_leader", Help: "1 on the replica that recounts quotas and releases claims."}),
	}
	l.plan.Store(effects.NewPlan(nil))
	l.env = effects.Env{
		Objects: objects, Informers: options.Informers, Meter: effects.NewMeter(options.Decider, options.Facts),
		Plan: l.plan.Load, Installation: options.Installation, Expiry: options.Expiry, Logger: options.Logger,
		Writes: storage.WriteCounter{CounterVec: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gavel_ledger_writes_total", Help: "The ledger's conditional writes to the API server.",
		}, []string{"purpose", "result"})},
	}
	l.reserver, l.claimer = quota.NewReserver(l.env, quotas, l.quotaMetrics, terms), claims.NewClaimer(l.env, valueClaims)
	return l
}

// Quotas says how far the quotas are under the present revision.
func (l *Ledger) Quotas() installation.QuotaState {
	switch plan, counted := l.plan.Load(), l.counted.Load(); {
	case !plan.Tasks.Quotas:
		return ""
	case counted != nil && *counted == plan.Revision:
		return installation.QuotasCounted
	default:
		return installation.QuotasCharged
	}
}

// Drain has the replica give back what it has reserved ahead.
func (l *Ledger) Drain() { l.reserver.Drain() }

// SetDescription tells the ledger of the policy set that is serving.
func (l *Ledger) SetDescription(description *gavelv1.DescribeResponse) {
	if policyapi.ClusterRevision(description) != l.plan.Load().Revision {
		l.plan.Store(effects.NewPlan(description))
		l.planChanged.Fire()
	}
}

// Run recounts quotas and releases claims until ctx ends. While no rule has side effects it makes no call.
func (l *Ledger) Run(ctx context.Context) {
	for ctx.Err() == nil {
		l.runTasks(ctx, l.plan.Load().Tasks)
	}
}

// runTasks returns when the policy set calls for others.
func (l *Ledger) runTasks(ctx context.Context, tasks effects.Tasks) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if tasks.Effects {
		running.Go(func() { l.runElection(ctx, tasks) })
	}
	if tasks.Quotas {
		running.Go(func() { l.reserver.Run(ctx) })
	}
	holders := informers.MetadataWatches{Factory: l.env.Informers, Handle: l.claimer.HolderChanged}
	for plan := l.plan.Load(); plan.Tasks == tasks && ctx.Err() == nil; plan = l.plan.Load() {
		if tasks.Effects {
			holders.Set(ctx, l.holderResources(ctx, plan))
		}
		l.planChanged.Wait(ctx, discoveryInterval)
	}
}

// holderResources returns those whose objects may hold claims.
func (l *Ledger) holderResources(ctx context.Context, plan *effects.Plan) (resources []kinds.Resource) {
	for _, kind := range plan.Searched {
		// A failure is tried again, like a missing CRD.
		found, err := l.env.Informers.ResourceFor(ctx, kind)
		if err == nil && kind != factquery.NamespaceKind && plan.Affects(found.GroupResource()) {
			resources = append(resources, found)
		}
	}
	return resources
}
