package adapter

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/health"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/adapter/internal/callers"
	"github.com/gavel-policy/gavel/adapter/internal/certs"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/grpc/grpctls"
	"github.com/gavel-policy/gavel/internal/grpc/transport"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// What a zero value in DecideOptions stands for.
const (
	DefaultDecideConcurrency         = 1
	DefaultDecideMaxInFlightRequests = 32
	DefaultDecideMaxInFlightBytes    = 16 << 20
)

// decideCallsPerConnection is the least that HTTP/2 recommends.
const decideCallsPerConnection = 100

// DecideOptions have the adapter serve the decision service to other programs, with the cluster's facts.
type DecideOptions struct {
	Listener net.Listener
	// Open serves plain text, and lets anyone ask and see anything. Otherwise callers need TLS, credentials and RBAC.
	Open bool
	// CertificateDir holds tls.crt and tls.key. Without it the webhook's certificate is served, and
	// one that the adapter makes is also for Hosts.
	CertificateDir string
	Hosts          []string
	// ClientCAFile, when set, admits client certificates besides tokens.
	ClientCAFile string
	// Concurrency is how many calls are worked on at once. The other two bound those that are held.
	Concurrency, MaxInFlightRequests, MaxInFlightBytes int64
}

// decideListener is ready to be served.
type decideListener struct {
	service   *callers.Service
	transport transport.Options
	// certificates is nil unless they are its own.
	certificates *certs.Manager
}

func (a *Adapter) newDecideListener() (*decideListener, error) {
	options := *a.options.Decide
	if options.Listener == nil || min(options.Concurrency, options.MaxInFlightRequests, options.MaxInFlightBytes) < 0 {
		return nil, errors.New("the decision service needs a listener, and positive limits")
	}
	l := &decideListener{transport: transport.Options{
		Health: health.NewServer(), Logger: a.options.Logger, Metrics: prometheus.WrapRegistererWithPrefix("gavel_decide_", a.options.Metrics), Tracing: a.options.Tracing,
		MaxInFlightRequests: int(cmp.Or(options.MaxInFlightRequests, DefaultDecideMaxInFlightRequests)),
		MaxInFlightBytes:    cmp.Or(options.MaxInFlightBytes, DefaultDecideMaxInFlightBytes),
		MaxMessageBytes:     callers.MaxMessageBytes, MaxCallsPerConnection: decideCallsPerConnection,
	}}
	serving := callers.Config{
		Server: a.options.Server, Revisions: a.revisions, Budget: callers.NewBudget(cmp.Or(options.Concurrency, DefaultDecideConcurrency), a.handler.LastReview),
	}
	if registration := a.options.Registration; registration != nil {
		endpoint, _, _ := registration.endpoint(a.options.Namespace) // Joining the cluster has checked it.
		serving.ExcludedNamespaces = endpoint.ExcludedNamespaces
	}
	if a.caches == nil {
		serving.Cluster.Facts = offlineledger.WithQuotaStatus(asCache(a.options.State))
	} else {
		view, err := a.caches.ForCallers(a.options.Cluster)
		if err != nil {
			return nil, err
		}
		serving.Ledger, serving.Cluster.Facts, serving.Cluster.Discover, serving.Cluster.Nodes = a.ledger, view, view.Discover, view.Nodes
	}
	if !options.Open {
		if err := a.secure(l, &serving); err != nil {
			return nil, err
		}
	}
	l.service = callers.New(serving)
	return l, nil
}

func (a *Adapter) secure(l *decideListener, serving *callers.Config) (err error) {
	options, certificates := a.options.Decide, a.certificates
	if a.options.Cluster == nil {
		return errors.New("checking the callers of the decision service needs a cluster; with state files, serve it in plain text on loopback or a Unix socket")
	}
	if options.CertificateDir != "" {
		l.certificates = certs.NewManager(certs.Options{Source: certs.Folder(options.CertificateDir), Logger: a.options.Logger})
		if certificates = l.certificates; certificates.Load(context.Background()) != nil {
			_, problem := certificates.Health()
			return fmt.Errorf("loading the decision service's certificate: %w", problem)
		}
	}
	if l.transport.TLS, err = grpctls.AcceptClientCertificates(&tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificates.GetCertificate}, options.ClientCAFile); err != nil {
		return err
	}
	if serving.Access, err = callers.NewAccess(a.options.Cluster); err == nil {
		l.transport.Authenticate = serving.Access.Authenticate
	}
	return err
}

func (a *Adapter) serveDecide(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if a.decide.certificates != nil {
		go a.decide.certificates.Run(ctx)
	}
	go wait.UntilWithContext(ctx, func(context.Context) { transport.SetHealth(a.decide.transport.Health, a.takesCalls()) }, outageCheckInterval)
	return transport.Serve(ctx, a.options.Decide.Listener, a.decide.service, a.decide.transport)
}

// asCache takes no source for one that knows next to nothing.
func asCache(source facts.Source) facts.Cache {
	if cache, isCache := source.(facts.Cache); isCache {
		return cache
	}
	if source == nil {
		return facts.NewPartialFiles()
	}
	return uncached{source}
}

type uncached struct{ facts.Source }

func (uncached) Peek(*gavelv1.Query) *gavelv1.Fact { return nil }
