// Package callers is the decision service that an adapter offers other programs. It supplies the cluster's facts
// and stored objects, and keeps from each caller what that one could not find out by itself.
package callers

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/gavel-policy/gavel/adapter/internal/webhook"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/simulator/manifestcall"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// MaxMessageBytes bounds a request, and so a release.
	MaxMessageBytes = 16 << 20
	// releaseTimeout and gavel.DefaultTimeout end a call whatever its own deadline.
	releaseTimeout = 10 * time.Minute
)

// Config configures a Service. Ledger and Access may be nil.
type Config struct {
	Server    gavel.Decider
	Revisions Revisions
	Cluster   simulator.Remote
	Ledger    webhook.Ledger
	// Access is nil if anyone may ask and see anything.
	Access             *Access
	Budget             *Budget
	ExcludedNamespaces []string
}

// Service answers the calls.
type Service struct {
	config Config
	// recent has the answers to Remote.Whole.
	recent *cache.LRUExpireCache

	mutex sync.Mutex
	// described is of the last revision that a call has met.
	described manifestcall.Call
}

// New returns a service that has not yet asked the server for its policies.
func New(config Config) *Service {
	return &Service{config: config, recent: cache.NewLRUExpireCache(maxRecent)}
}

// call is the state of one call.
type call struct {
	*Service
	manifestcall.Call
	turn *turn
	// guard is nil without Config.Access.
	guard    *guard
	warnings []string
}

// begin waits for a turn, which the caller must end.
func (s *Service) begin(ctx context.Context, asked manifestcall.Request, user *gavelv1.User) (*call, error) {
	c := &call{Service: s, turn: s.config.Budget.newTurn()}
	var err error
	if c.Call, err = s.describe(ctx); err != nil {
		return nil, err
	}
	c.Remote = c.remote()
	c.Options = simulator.Options{User: user, Now: time.Now(), Explain: asked.GetExplain(), ExcludedNamespaces: s.config.ExcludedNamespaces}
	if len(asked.GetFacts()) > 0 || asked.GetNow() != nil {
		c.warnings = append(c.warnings, "facts and now have no effect: the cluster's count")
	}
	if s.config.Access != nil {
		if c.guard, err = c.newGuard(ctx, user); err != nil {
			return nil, err
		}
		c.Guard, c.Options.User = c.guard, c.guard.user
		if asked.GetExplain() && !c.guard.seesAll {
			c.Options.Explain, c.warnings = false, append(c.warnings, "explain has no effect: it needs "+grantName(verbExplain, ""))
		}
	}
	return c, c.turn.take(ctx)
}

func (s *Service) describe(ctx context.Context) (manifestcall.Call, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.described.Policies; known != nil && known.Description().GetRevision() == s.config.Revisions.Description().GetRevision() {
		return s.described, nil
	}
	policies, err := simulator.Describe(ctx, s.config.Server)
	if err != nil {
		return manifestcall.Call{}, manifestcall.Unavailable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	defined, err := s.config.Server.Describe(ctx, &gavelv1.DescribeRequest{KnownRevision: policies.Description().GetRevision(), Definitions: true})
	if err != nil {
		return manifestcall.Call{}, err
	}
	s.described = manifestcall.Call{Policies: policies, Objects: simulator.NewPolicyObjects(defined.GetDefinitions()...)}
	return s.described, nil
}

// Decide always answers with a decision.
func (s *Service) Decide(ctx context.Context, request *gavelv1.DecideRequest) (response *gavelv1.DecideResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	c, err := s.begin(ctx, request, request.GetAdmission().GetUser())
	if err != nil {
		return nil, err
	}
	defer c.turn.end()
	c.Options.Decide = (&dryRun{call: c}).decide
	if request.GetManifest() {
		c.nameUser()
		response, err = c.Call.Decide(ctx, request)
	} else {
		response, err = c.decideAdmission(ctx, request)
	}
	if err == nil {
		response.Warnings = slices.Concat(c.warnings, response.GetWarnings())
	}
	return response, err
}

// DecideRelease always answers with results.
func (s *Service) DecideRelease(ctx context.Context, request *gavelv1.DecideReleaseRequest) (*gavelv1.DecideReleaseResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	c, err := s.begin(ctx, request, request.GetUser())
	if err != nil {
		return nil, err
	}
	defer c.turn.end()
	c.Options.Decide = (&dryRun{call: c, inRelease: true}).decide
	c.nameUser()
	response, err := c.Call.DecideRelease(ctx, request)
	if err == nil {
		response.Warnings = c.warnings
	}
	return response, err
}

// nameUser gives a manifest's writer what an API server would.
func (c *call) nameUser() { c.Options.User = manifestcall.UserOf(c.Options.User) }

// Describe passes the call on to the server.
func (s *Service) Describe(ctx context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	turn := s.config.Budget.newTurn()
	if s.config.Access != nil {
		g := guard{call: &call{Service: s, turn: turn}, caller: callerOf(ctx)}
		if err := g.require(ctx, verbCreate, ""); err != nil {
			return nil, err
		}
	}
	if err := turn.take(ctx); err != nil {
		return nil, err
	}
	defer turn.end()
	return s.config.Server.Describe(ctx, request)
}

// Revisions follows the server's policy set.
type Revisions interface {
	webhook.RevisionWatcher
	// Description is the last one received, or nil.
	Description() *gavelv1.DescribeResponse
}
