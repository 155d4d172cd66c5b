// Package adapter connects a Kubernetes API server to a Gavel server: it is the HTTPS admission
// webhook, the source of cluster facts and the keeper of the ledger. It holds no policy logic.
package adapter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/adapter/internal/certs"
	"github.com/gavel-policy/gavel/adapter/internal/cluster"
	"github.com/gavel-policy/gavel/adapter/internal/ledger"
	"github.com/gavel-policy/gavel/adapter/internal/webhook"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Adapter is one replica.
type Adapter struct {
	options      Options
	follower     *follower
	handler      *webhook.Handler
	certificates *certs.Keeper
	// These three are nil without a cluster.
	source *cluster.Source
	ledger *ledger.Ledger
	member *member

	warm, draining atomic.Bool
}

// New checks the options and reads the certificate files, if any. It calls no server.
func New(options Options) (*Adapter, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	a := &Adapter{options: options, follower: newFollower(options)}
	handling := webhook.Options{
		Follower: a.follower, MaxRequests: options.MaxInFlightRequests, MaxBytes: options.MaxInFlightBytes,
		Logger: options.Logger, Metrics: options.Metrics,
	}
	source := options.State
	if options.Cluster != nil {
		if err := a.joinCluster(); err != nil {
			return nil, err
		}
		source, handling.Ledger = a.source, a.ledger
	}
	a.follower.client = gavel.NewClient(options.Server, source)
	handling.Client = a.follower.client
	a.handler = webhook.New(handling)

	a.certificates = certs.NewKeeper(certs.Options{
		Source: a.certificateSource(), AwaitTrust: options.Registration != nil, Logger: options.Logger, Metrics: options.Metrics,
	})
	if options.CertificateDir != "" || options.Cluster == nil {
		if err := a.certificates.Load(context.Background()); err != nil {
			return nil, fmt.Errorf("loading the serving certificate: %w", err)
		}
	}
	return a, nil
}

func (a *Adapter) joinCluster() (err error) {
	options := a.options
	if a.member, err = newMember(a); err != nil {
		return err
	}
	a.source, err = cluster.New(options.Cluster, cluster.Options{Logger: options.Logger, Metrics: options.Metrics, Refresh: a.follower.Refresh})
	if err != nil {
		return err
	}
	a.ledger, err = ledger.New(ledger.Options{
		Config: options.Cluster, Decider: options.Server, Facts: a.source, Namespace: options.Namespace,
		Logger: options.Logger, Metrics: options.Metrics, Expiry: options.ReservationExpiry, RecountInterval: options.RecountInterval,
	})
	a.follower.adopt = func(description *gavelv1.DescribeResponse) {
		a.source.SetReads(description.GetReads())
		a.ledger.SetDescription(description)
	}
	a.follower.changed = a.member.wake.raise
	return err
}

func (a *Adapter) certificateSource() certs.Source {
	options := a.options
	issuer := certs.Issuer{Hosts: []string{"localhost", "127.0.0.1", "::1"}, Lifetime: options.CertificateLifetime, CALifetime: options.CALifetime}
	switch {
	case options.CertificateDir != "":
		return certs.Folder(options.CertificateDir)
	case options.Cluster == nil:
		return certs.SelfMade(issuer)
	}
	issuer.Hosts = append(issuer.Hosts, a.member.host)
	secret := metav1.ObjectMeta{Name: options.Name + "-tls", Labels: map[string]string{installation.Label: options.Name}}
	return certs.Shared(a.member.client.CoreV1().Secrets(options.Namespace), secret, issuer)
}

// Ready returns nil if the replica should be sent reviews, and otherwise the reason why not.
//
// Caches and registration count only until they have first been in order. Later trouble with them
// would strike every replica at once, and so stop the writes that they can still judge.
func (a *Adapter) Ready() error {
	if _, err := a.follower.latest(); err != nil {
		return err
	}
	if _, err := a.certificates.GetCertificate(nil); err != nil {
		return err
	}
	if a.member != nil && !a.warm.Load() {
		if err := a.source.Ready(); err != nil {
			return err
		}
		if err := a.member.callable(); err != nil {
			return err
		}
		a.warm.Store(true)
	}
	return nil
}

// Drain begins a shutdown. Reviews are still answered, but callers are told to connect anew, which
// moves them to other replicas, and the webhook configurations are no longer updated.
func (a *Adapter) Drain() {
	a.draining.Store(true)
	if a.ledger != nil {
		a.ledger.Drain()
	}
	if a.member != nil {
		a.member.wake.raise()
	}
}

// Serve answers reviews over TLS until ctx ends, then lets open calls finish. Call it once.
func (a *Adapter) Serve(ctx context.Context, listener net.Listener) error {
	// The last calls still need the caches and the ledger.
	supportCtx, stopSupport := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSupport()
	parts, supportCtx := errgroup.WithContext(supportCtx)
	parts.Go(func() error { a.follower.run(supportCtx); return nil })
	parts.Go(func() error { a.certificates.Run(supportCtx); return nil })
	if a.member != nil {
		parts.Go(func() error { return a.source.Run(supportCtx) })
		parts.Go(func() error { return a.ledger.Run(supportCtx) })
		parts.Go(func() error { a.member.run(supportCtx, listener.Addr()); return nil })
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(supportCtx, stop)()
	err := a.serveHTTPS(ctx, listener)
	stopSupport()
	if failure := parts.Wait(); !errors.Is(failure, context.Canceled) {
		return errors.Join(err, failure)
	}
	return err
}
