package gavel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gavel-policy/gavel/clients/facts"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// MaxRounds bounds the calls made for one decision, unless the server says that it needs more.
	// On the last, a missing fact fails its rule.
	MaxRounds = 4
	// DefaultTimeout bounds a decision whose context has no deadline.
	DefaultTimeout = 30 * time.Second

	maxParallelLookups = 16
	// roundsLimit bounds what a server may ask for.
	roundsLimit = 16
)

// Client reaches decisions. It is safe for concurrent use.
type Client struct {
	decider Decider
	source  facts.Source
	plan    atomic.Pointer[prefetchPlan]
}

// NewClient pairs a server with a source of facts. With a nil source, a rule that needs a fact
// gives the verdict unknown.
func NewClient(decider Decider, source facts.Source) *Client {
	return &Client{decider: decider, source: source}
}

// WithSource returns a client for other facts, which begins with what this one has learnt from Describe.
func (c *Client) WithSource(source facts.Source) *Client {
	other := NewClient(c.decider, source)
	other.plan.Store(c.plan.Load())
	return other
}

// Result is a decision and how it was reached.
type Result struct {
	Decision *gavelv1.Decision
	Revision string
	// ClusterRevision is Revision, but for the namespaces' own policies.
	ClusterRevision string
	// Facts are those that the deciding round was given.
	Facts  []*gavelv1.Fact
	Rounds int
	// Warnings are those of the response.
	Warnings []string
}

// Decide calls the server, with the facts that it asks for, until it decides. The request is not
// changed. An error means that nothing was judged: never take it as "allowed".
func (c *Client) Decide(ctx context.Context, request *gavelv1.DecideRequest) (Result, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, DefaultTimeout)
		defer cancel()
	}
	known := c.prefetch(request)
	for round, rounds := 1, MaxRounds; round <= rounds; round++ {
		response, err := c.decider.Decide(ctx, &gavelv1.DecideRequest{
			Admission: request.GetAdmission(),
			Phase:     request.GetPhase(),
			Now:       request.GetNow(),
			Explain:   request.GetExplain(),
			Manifest:  request.GetManifest(),
			Facts:     known,
			LastRound: request.GetLastRound() || round == rounds || c.source == nil,
		})
		if err != nil {
			return Result{}, err
		}
		if decision := response.GetDecision(); decision != nil {
			return Result{
				Decision: decision, Revision: response.GetRevision(), ClusterRevision: cmp.Or(response.GetClusterRevision(), response.GetRevision()),
				Facts: known, Rounds: round, Warnings: response.GetWarnings(),
			}, nil
		}
		if c.source == nil {
			break
		}
		rounds = min(max(rounds, int(response.GetNeeds().GetMaxRounds())), roundsLimit)
		known = slices.Concat(known, c.lookUp(ctx, response.GetNeeds().GetQueries()))
	}
	return Result{}, errors.New("the server gave no decision on the last round")
}

func (c *Client) lookUp(ctx context.Context, queries []*gavelv1.Query) []*gavelv1.Fact {
	ctx, cancel := reserveTime(ctx)
	defer cancel()
	answers := make([]*gavelv1.Fact, len(queries))
	var lookups errgroup.Group
	lookups.SetLimit(maxParallelLookups)
	for i, query := range queries {
		lookups.Go(func() error {
			answers[i] = c.source.Lookup(ctx, query)
			return nil
		})
	}
	_ = lookups.Wait() // Lookups report failure in their facts.
	return answers
}

// reserveTime keeps a tenth of the time for the next round, so that a slow lookup fails its own
// rule, under that rule's failure policy, and not the whole call.
func reserveTime(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return context.WithTimeout(ctx, time.Until(deadline)*9/10)
}
