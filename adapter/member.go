package adapter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/register"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const (
	// syncInterval is how soon a changed webhook configuration, or the end of a suspension, is noticed.
	syncInterval = 2 * time.Second
	// warmUpInterval applies instead, for at most warmUpTime, while a new revision waits for its caches.
	warmUpInterval = 200 * time.Millisecond
	warmUpTime     = 10 * time.Second
	// replanInterval is how soon a change in the API versions that the cluster serves is noticed.
	replanInterval = 30 * time.Second
	apiTimeout     = 5 * time.Second
)

var errNotRegistered = errors.New("the webhooks are not registered yet")

// member is the replica's part in its installation: it reports on itself and, if asked, registers.
type member struct {
	adapter *Adapter
	client  kubernetes.Interface
	// host is the name by which the API server calls.
	host string
	wake nudge

	reporter reporter

	// registrar is nil unless the adapter was asked to register.
	registrar       *register.Registrar
	discovery       *kubeclient.Client
	endpoint        register.Endpoint
	plan            *register.Plan
	plannedRevision string
	plannedAt       time.Time
	registration    atomic.Pointer[error]
	retired         bool
}

func newMember(a *Adapter) (*member, error) {
	options := a.options
	config := rest.CopyConfig(options.Cluster)
	config.Timeout, config.QPS, config.Burst = apiTimeout, 50, 100
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	replicas := installation.Replicas{Leases: client.CoordinationV1().Leases(options.Namespace), Name: options.Name}
	m := &member{
		adapter: a, client: client, host: options.Name + "." + options.Namespace + ".svc", wake: make(nudge, 1),
		reporter: reporter{replicas: replicas, logger: options.Logger},
	}
	m.registration.Store(new(error))
	if options.Registration == nil {
		return m, nil
	}
	if m.endpoint, m.host, err = options.Registration.endpoint(options.Namespace); err != nil {
		return nil, err
	}
	if m.discovery, err = kubeclient.New(config); err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	m.registration.Store(&errNotRegistered)
	m.registrar = register.New(register.Options{
		Configurations: installation.Configurations{Client: untyped, Name: options.Name}, Replicas: replicas,
		Core: client.CoreV1(), Namespace: options.Namespace, Logger: options.Logger, Metrics: options.Metrics,
	})
	promauto.With(options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gavel_adapter_registered", Help: "1 while the replica can keep the webhook configurations up to date.",
	}, func() float64 {
		if m.registered() != nil {
			return 0
		}
		return 1
	})
	options.Logger.Info("writes in these namespaces will not be judged", zap.Strings("namespaces", m.endpoint.ExcludedNamespaces))
	return m, nil
}

// registered returns the error of the last attempt to register. It is nil if none was asked for.
func (m *member) registered() error { return *m.registration.Load() }

// callable returns nil if every configuration that exists was up to date at the last attempt.
func (m *member) callable() error {
	if err := m.registered(); !errors.Is(err, register.ErrHalfRegistered) {
		return err
	}
	return nil
}

func (m *member) run(ctx context.Context, address net.Addr) {
	m.reporter.name = replicaName(m.adapter.options.Name, address)
	defer m.reporter.withdraw(ctx)
	for {
		want, err := m.want(ctx)
		// Other replicas must be able to see what this one wants before they see its writes.
		m.reporter.publish(ctx, m.report(want))
		switch {
		case m.registrar == nil:
		case m.adapter.draining.Load():
			m.retire(ctx)
		default:
			m.note(m.register(ctx, want, err))
			m.reporter.publish(ctx, m.report(want))
		}
		pause := syncInterval
		if m.isWarmingUp() {
			pause = warmUpInterval
		}
		if !m.wake.sleep(ctx, pause) {
			return
		}
	}
}

// want keeps to the last plan until the caches of the newest revision are ready.
func (m *member) want(ctx context.Context) (register.Want, error) {
	want := register.Want{Plan: m.plan, Roots: m.adapter.certificates.Roots()}
	description, _ := m.adapter.follower.latest()
	isFresh := description.GetRevision() == m.plannedRevision && time.Since(m.plannedAt) < replanInterval
	if m.registrar == nil || description == nil || isFresh {
		return want, nil
	}
	if err := m.adapter.source.Ready(); err != nil {
		return want, fmt.Errorf("%w: %w", errNotRegistered, err)
	}
	plan, err := register.NewPlan(description.GetInterests(), m.endpoint, func() ([]kinds.Resource, error) {
		served, _, err := m.discovery.Resources(ctx)
		return served, err
	})
	if err != nil {
		return want, fmt.Errorf("planning the webhooks: %w", err)
	}
	m.plan, m.plannedRevision, m.plannedAt = plan, description.GetRevision(), time.Now()
	want.Plan = plan
	return want, nil
}

// isWarmingUp is bounded in time, so that lasting trouble does not mean lasting haste.
func (m *member) isWarmingUp() bool {
	state := m.adapter.follower.state.Load()
	awaitsPlan := m.registrar != nil && state.description.GetRevision() != m.plannedRevision
	return (awaitsPlan || !m.adapter.warm.Load()) && time.Since(state.adopted) < warmUpTime
}

// register is given why the want is not that of the newest revision, if it is not.
func (m *member) register(ctx context.Context, want register.Want, outdated error) error {
	if len(want.Roots) == 0 {
		want.Plan = nil // Nobody could call a replica that has no certificate.
	}
	trusted, err := m.registrar.Sync(ctx, want)
	if err != nil && !errors.Is(err, register.ErrHalfRegistered) {
		return err
	}
	m.adapter.certificates.Trusted(trusted)
	if want.Plan == nil {
		err = errNotRegistered
	}
	return cmp.Or(outdated, err)
}

// retire is for a replica that is shutting down. It may be doing so because its namespace is being deleted.
func (m *member) retire(ctx context.Context) {
	if m.retired {
		return
	}
	err := m.registrar.Retire(ctx)
	if m.retired = err == nil; err != nil && ctx.Err() == nil {
		m.adapter.options.Logger.Warn("could not make sure that no webhook outlives Gavel's namespace", zap.Error(err))
	}
}

func (m *member) note(err error) {
	if before := m.registered(); err != nil && !errors.Is(err, errNotRegistered) && errorText(before) != err.Error() {
		m.adapter.options.Logger.Error("could not register the webhooks", zap.Error(err))
	}
	m.registration.Store(&err)
}

func (m *member) report(want register.Want) installation.Report {
	a := m.adapter
	description, _ := a.follower.latest()
	expires, certificateErr := a.certificates.Health()
	report := installation.Report{
		Version: a.options.Version, Revision: description.GetRevision(), LoadError: clip(description.GetLoadError()),
		ReadyError: errorText(a.Ready()), Draining: a.draining.Load(),
		Certificate: installation.Certificate{Expires: expires, Error: errorText(certificateErr)},
	}
	for _, cache := range a.source.Health() {
		report.Caches = append(report.Caches, cacheReport(cache))
	}
	if m.registrar != nil {
		report.Registration = want.Report()
		report.Registration.Error = errorText(m.registered())
	}
	return report
}
