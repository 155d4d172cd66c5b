// Package ledger makes decisions' charges and claims hold under concurrency, by recording them in
// the API server with conditional writes. It knows no rule's policy: the server prices every object.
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
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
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
)

// Options configure a Ledger. Logger, Metrics and the durations may be left out.
type Options struct {
	Config *rest.Config
	// Decider prices stored objects, and Facts answers what it asks meanwhile.
	Decider gavel.Decider
	Facts   facts.Source
	// Namespace holds the Lease that elects the replica that recounts.
	Namespace       string
	Logger          *zap.Logger
	Metrics         prometheus.Registerer
	Expiry          time.Duration
	RecountInterval time.Duration
}

// Ledger commits the effects of decisions. It is safe for concurrent use.
type Ledger struct {
	options  Options
	api      *api
	meter    meter
	metrics  *metrics
	reserver *reserver
	claimer  *claimer

	plan        atomic.Pointer[plan]
	planChanged chan struct{}
	// sweeper is set while this replica leads.
	sweeper atomic.Pointer[sweeper]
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
	api, err := newAPI(options.Config)
	if err != nil {
		return nil, err
	}
	l := &Ledger{
		options:     options,
		api:         api,
		meter:       meter{gavel.NewClient(options.Decider, options.Facts)},
		metrics:     newMetrics(options.Metrics),
		planChanged: make(chan struct{}, 1),
	}
	l.plan.Store(newPlan(nil))
	l.reserver = newReserver(quotasIn(api), l.metrics, termsFor(options.Expiry))
	l.claimer = &claimer{
		store: claimsIn(api), objects: api, meter: l.meter,
		sightings: newSightings(2 * options.Expiry), metrics: l.metrics,
	}
	return l, nil
}

// termsFor permits no allowance that could expire before the last write that it admits has ended.
func termsFor(expiry time.Duration) allowanceTerms {
	if expiry < safeExpiry+allowanceLife {
		return allowanceTerms{}
	}
	return usualTerms
}

// Drain has every allowance given back at its next turn, so that a replica that stops leaves none behind.
func (l *Ledger) Drain() { l.reserver.terms.Store(new(allowanceTerms)) }

// SetDescription tells the ledger of the policy set that is serving.
func (l *Ledger) SetDescription(description *gavelv1.DescribeResponse) {
	if description.GetRevision() == l.plan.Load().revision {
		return
	}
	l.plan.Store(newPlan(description))
	signal(l.planChanged)
}

// Run recounts quotas and releases claims until ctx ends. While no rule has side effects it makes no call.
func (l *Ledger) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		duties := l.plan.Load().duties
		workCtx, stop := context.WithCancel(ctx)
		var work sync.WaitGroup
		if duties.effects {
			work.Go(func() { l.watchHolders(workCtx) })
			work.Go(func() { l.campaign(workCtx, duties) })
		}
		for ctx.Err() == nil && l.plan.Load().duties == duties {
			select {
			case <-ctx.Done():
			case <-l.planChanged:
			}
		}
		stop()
		work.Wait()
	}
	return nil
}

// signal wakes whoever waits on a channel of capacity 1, now or next.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// sleep reports whether the whole delay passed before ctx ended.
func sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}
