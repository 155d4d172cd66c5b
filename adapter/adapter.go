// Package adapter connects a Kubernetes API server to a Gavel server: it is the HTTPS admission
// webhook, the source of cluster facts and the writer of the ledger. It holds no policy logic.
package adapter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/certs"
	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/adapter/internal/failures"
	"github.com/gavel-policy/gavel/adapter/internal/ledger"
	"github.com/gavel-policy/gavel/adapter/internal/policystatus"
	"github.com/gavel-policy/gavel/adapter/internal/policysync"
	"github.com/gavel-policy/gavel/adapter/internal/register"
	"github.com/gavel-policy/gavel/adapter/internal/replica"
	"github.com/gavel-policy/gavel/adapter/internal/webhook"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Adapter is one replica.
type Adapter struct {
	options      Options
	revisions    *replica.RevisionWatcher
	handler      *webhook.Handler
	certificates *certs.Manager
	// These three are nil without a cluster.
	caches  *factcache.Source
	ledger  *ledger.Ledger
	replica *replica.Reconciler
	// policies is nil unless they come from a ConfigMap.
	policies *policysync.Syncer
	// These three are nil unless policy objects are synced.
	objects  *policysync.ObjectSyncer
	statuses *policystatus.Writer
	checker  webhook.ObjectChecker
	// decide is nil without Options.Decide.
	decide *decideListener

	draining atomic.Bool
}

// New checks the options and reads the certificate files, if any. It calls no server.
func New(options Options) (*Adapter, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	a := &Adapter{options: options, revisions: replica.NewRevisionWatcher(options.Logger, options.Metrics)}
	handling := webhook.Options{
		Revisions: a.revisions, MaxRequests: options.MaxInFlightRequests, MaxBytes: options.MaxInFlightBytes,
		Logger: options.Logger, Metrics: options.Metrics,
	}
	issuer := certs.Issuer{Hosts: []string{"localhost", "127.0.0.1", "::1"}, Lifetime: options.CertificateLifetime, CALifetime: options.CALifetime}
	if options.Decide != nil && options.Decide.CertificateDir == "" {
		issuer.Hosts = append(issuer.Hosts, options.Decide.Hosts...)
	}
	source := options.State
	if options.Cluster == nil {
		a.manageCertificates(certs.SelfMade(issuer))
	} else {
		if err := a.joinCluster(issuer); err != nil {
			return nil, err
		}
		source, handling.Ledger, handling.Objects = a.caches, a.ledger, a.checker
	}
	if a.policies != nil {
		handling.PoliciesAreChanging = a.policies.IsChanging
	}
	a.revisions.Client = gavel.NewClient(options.Server, source)
	handling.Client = a.revisions.Client
	a.handler = webhook.New(handling)
	if options.Decide != nil {
		if a.decide, err = a.newDecideListener(); err != nil {
			return nil, err
		}
	}
	promauto.With(options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "gavel_adapter_ready", Help: "1 while the replica is ready, and not shutting down."}, func() float64 {
		if !a.takesCalls() {
			return 0
		}
		return 1
	})

	if options.CertificateDir != "" || options.Cluster == nil {
		if err := a.certificates.Load(context.Background()); err != nil {
			return nil, fmt.Errorf("loading the serving certificate: %w", err)
		}
	}
	return a, nil
}

func (a *Adapter) manageCertificates(own certs.Source) {
	options := certs.Options{Source: own, AwaitTrust: a.options.Registration != nil, Logger: a.options.Logger, Metrics: a.options.Metrics}
	if a.options.CertificateDir != "" {
		options.Source = certs.Folder(a.options.CertificateDir)
	}
	a.certificates = certs.NewManager(options)
}

func (a *Adapter) joinCluster(issuer certs.Issuer) error {
	options := a.options
	config, clock := replica.NewConfig(options.Cluster)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	var endpoint *register.Endpoint
	host := options.Name + "." + options.Namespace + ".svc"
	if options.Registration != nil {
		endpoint = new(register.Endpoint)
		if *endpoint, host, err = options.Registration.endpoint(options.Namespace); err != nil {
			return err
		}
	}
	issuer.Hosts = append(issuer.Hosts, host)
	secret := metav1.ObjectMeta{Name: options.Name + "-tls", Labels: map[string]string{installation.Label: options.Name}}
	a.manageCertificates(certs.Shared(client.CoreV1().Secrets(options.Namespace), secret, issuer))

	a.caches, err = factcache.New(options.Cluster, factcache.Options{Logger: options.Logger, Metrics: options.Metrics, Refresh: a.revisions.Refresh})
	if err != nil {
		return err
	}
	ledgerConfig, ledgerWrites := rest.CopyConfig(options.Cluster), &failures.Recent{}
	ledgerConfig.Wrap(ledgerWrites.ObserveWrites)
	a.ledger, err = ledger.New(ledger.Options{
		Config: ledgerConfig, Informers: a.caches.Informers(), Decider: options.Server, Facts: a.caches, Namespace: options.Namespace,
		Installation: options.Name, Logger: options.Logger, Metrics: options.Metrics, Expiry: options.ReservationExpiry, RecountInterval: options.RecountInterval,
	})
	if err != nil {
		return err
	}
	a.revisions.Prepare = func(description *gavelv1.DescribeResponse) {
		a.caches.SetReads(description.GetReads())
		a.ledger.SetDescription(description)
	}
	if err := errors.Join(a.syncPolicies(), a.syncObjects(config, clock, endpoint)); err != nil {
		return err
	}
	a.replica, err = replica.NewReconciler(replica.Options{
		Config: config, Clock: clock, Client: client, Namespace: options.Namespace, Name: options.Name, Version: options.Version, Endpoint: endpoint,
		Revisions: a.revisions, Caches: a.caches, Certificates: a.certificates, LedgerWrites: ledgerWrites, Logger: options.Logger, Metrics: options.Metrics,
		Quotas: a.ledger.Quotas, Policies: a.policies, Objects: a.objects, Statuses: a.statuses,
		PodName: options.PodName, PodUID: options.PodUID, FirstProbe: func() *time.Time { return a.handler.FirstProbe() },
	})
	return err
}

func (a *Adapter) syncPolicies() error {
	from := a.options.Policies
	if from == nil {
		return nil
	}
	client, err := kubernetes.NewForConfig(a.options.Cluster)
	if err != nil {
		return err
	}
	a.policies = policysync.New(policysync.Options{
		Client: client, Namespace: a.options.Namespace, ConfigMap: from.Name, LastGood: from.LastGood, Folder: from.Dir,
		Describe: a.revisions.Description, Logger: a.options.Logger,
	})
	return nil
}

// Ready returns nil if the replica should be sent reviews, and otherwise the reason why not.
//
// Caches and registration count only until they have first been in order. Later trouble with them
// would strike every replica at once, and so stop the writes that they can still judge.
func (a *Adapter) Ready() error {
	if a.replica == nil {
		return replica.CanServe(a.revisions, a.certificates)
	}
	return a.replica.Ready()
}

func (a *Adapter) takesCalls() bool { return !a.draining.Load() && a.Ready() == nil }

// Drain begins a shutdown. Reviews are still answered, but callers are told to connect anew, which
// moves them to other replicas, and the webhook configurations are no longer updated.
func (a *Adapter) Drain() {
	a.draining.Store(true)
	if a.replica != nil {
		a.ledger.Drain()
		a.replica.Drain()
	}
}

// Serve answers reviews over TLS until ctx ends, then lets open calls finish. Call it once.
func (a *Adapter) Serve(ctx context.Context, listener net.Listener) error {
	// The last calls still need the caches and the ledger.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	parts.Go(func() { a.revisions.Run(background) })
	parts.Go(func() { a.certificates.Run(background) })
	if a.replica != nil {
		defer a.caches.Stop()
		parts.Go(func() { a.ledger.Run(background) })
		parts.Go(func() { a.replica.Run(background, listener.Addr()) })
	}
	if a.policies != nil {
		parts.Go(func() { a.policies.Run(background) })
	}
	defer parts.Wait()
	defer stop()
	listeners, ctx := errgroup.WithContext(ctx)
	listeners.Go(func() error { return a.serveHTTPS(ctx, listener) })
	if a.decide != nil {
		listeners.Go(func() error { return a.serveDecide(ctx) })
	}
	return listeners.Wait()
}
