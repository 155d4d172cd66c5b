// Package replica keeps one adapter in step with its server and its installation: it follows the
// policy revision, reports on itself in a Lease and, if asked, registers the webhooks.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/certs"
	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/adapter/internal/failures"
	"github.com/gavel-policy/gavel/adapter/internal/policystatus"
	"github.com/gavel-policy/gavel/adapter/internal/policysync"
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

// NewConfig adapts a cluster's configuration to calls for the installation's own objects. Those calls set the clock.
func NewConfig(cluster *rest.Config) (*rest.Config, *kubeclient.Clock) {
	config, clock := rest.CopyConfig(cluster), &kubeclient.Clock{}
	config.Wrap(clock.Observe)
	config.Timeout, config.QPS, config.Burst = apiTimeout, 50, 100
	return config, clock
}

// Options configure a Reconciler.
type Options struct {
	// Config and Clock come from NewConfig, and Client from Config.
	Config *rest.Config
	Clock  *kubeclient.Clock
	Client kubernetes.Interface
	// Namespace and Name are the installation's, and Version is the build's.
	Namespace, Name, Version string
	// PodName and PodUID name the owner of the Lease, if both are set.
	PodName, PodUID string
	// FirstProbe gives the time at which a probe first reached this replica, or nil.
	FirstProbe func() *time.Time
	// Policies is nil unless the adapter hands the server its files.
	Policies *policysync.Syncer
	// Objects and Statuses are nil unless the adapter syncs policy objects.
	Objects  *policysync.ObjectSyncer
	Statuses *policystatus.Writer
	// Endpoint is nil unless the replica is to register the webhooks.
	Endpoint     *register.Endpoint
	Revisions    *RevisionWatcher
	Caches       *factcache.Source
	Certificates *certs.Manager
	LedgerWrites *failures.Recent
	Quotas       func() installation.QuotaState
	Logger       *zap.Logger
	Metrics      prometheus.Registerer
}

// Reconciler keeps the replica's Lease and the webhook configurations up to date.
type Reconciler struct {
	options  Options
	reporter reporter
	audit    auditMetrics
	// wasReady is set once the caches and the registration have been in order.
	wasReady, draining atomic.Bool
	missing            atomic.Pointer[missingPermissions]
	// synced is of the last objects for which the caches and the plan were ready.
	synced *installation.Synced

	// registrar is nil unless the adapter was asked to register.
	registrar       *register.Registrar
	discovery       *kubeclient.Client
	plan            *register.Plan
	plannedRevision string
	plannedAt       time.Time
	registration    atomic.Pointer[error]
	retired         bool
	cannotProbe     bool
}

// NewReconciler makes no call.
func NewReconciler(options Options) (*Reconciler, error) {
	replicas := installation.Replicas{Leases: options.Client.CoordinationV1().Leases(options.Namespace), Name: options.Name}
	if options.PodName != "" && options.PodUID != "" {
		replicas.Owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: options.PodName, UID: types.UID(options.PodUID)}}
	}
	r := &Reconciler{options: options, reporter: reporter{replicas: replicas, now: options.Clock.Now, logger: options.Logger}}
	r.audit.audits = installation.Audits{Leases: replicas.Leases, Name: options.Name}
	if options.Metrics != nil {
		options.Metrics.MustRegister(&r.audit)
	}
	r.registration.Store(new(error))
	r.missing.Store(&missingPermissions{})
	if options.Endpoint == nil {
		return r, nil
	}
	untyped, err := dynamic.NewForConfig(options.Config)
	if err != nil {
		return nil, err
	}
	if r.discovery, err = kubeclient.New(options.Config); err != nil {
		return nil, err
	}
	r.registration.Store(&errNotRegistered)
	r.registrar = register.New(register.Options{
		Configurations: installation.Configurations{Client: untyped, Name: options.Name}, Replicas: replicas,
		Core: options.Client.CoreV1(), Now: options.Clock.Now, Namespace: options.Namespace, Logger: options.Logger, Metrics: options.Metrics,
	})
	promauto.With(options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "gavel_adapter_registered", Help: "1 while the replica can keep the webhook configurations up to date.",
	}, func() float64 {
		if r.registered() != nil {
			return 0
		}
		return 1
	})
	options.Logger.Info("writes in these namespaces will not be judged", zap.Strings("namespaces", options.Endpoint.ExcludedNamespaces))
	return r, nil
}

// registered returns the error of the last attempt to register. It is nil if none was asked for.
func (r *Reconciler) registered() error { return *r.registration.Load() }

// CanServe returns nil if the server answers and there is a certificate. Without a cluster, that is readiness.
func CanServe(revisions *RevisionWatcher, certificates *certs.Manager) error {
	_, serverErr := revisions.latest()
	_, certificateErr := certificates.GetCertificate(nil)
	return cmp.Or(serverErr, certificateErr)
}

// Ready is CanServe, but also waits for the caches, and for the webhooks to be registered as far as they can be.
func (r *Reconciler) Ready() error {
	_, syncErr := r.loadedObjects()
	if err := cmp.Or(syncErr, CanServe(r.options.Revisions, r.options.Certificates)); err != nil || r.wasReady.Load() {
		return err
	}
	if err := cmp.Or(r.options.Caches.Ready(), r.registered()); err != nil && !errors.Is(err, register.ErrPartlyRegistered) {
		return err
	}
	r.wasReady.Store(true)
	return nil
}

// Drain ends the updates of the webhook configurations.
func (r *Reconciler) Drain() {
	r.draining.Store(true)
	r.options.Revisions.changed.Fire()
}

// Run reconciles until ctx ends, and then removes the Lease. The address tells replicas on one machine apart.
func (r *Reconciler) Run(ctx context.Context, address net.Addr) {
	r.reporter.name = replicaName(r.options.Name, address)
	defer r.reporter.withdraw(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { r.checkPermissions(ctx) })
	checking.Go(func() { r.audit.follow(ctx, r.options.Logger) })
	if r.options.Objects != nil {
		// No object that changes after it was listed may become Ready without waiting for this replica.
		r.reporter.publish(ctx, r.report(register.Desired{Roots: r.options.Certificates.Roots()}))
		checking.Go(func() { r.options.Objects.Run(ctx) })
		checking.Go(func() { r.options.Statuses.Run(ctx, r.reporter.name) })
	}
	for {
		// The description is never older than objects that were loaded before it was read.
		loaded, err := r.loadedObjects()
		want := register.Desired{Roots: r.options.Certificates.Roots()}
		if err != nil {
			err = fmt.Errorf("%w: %w", errNotRegistered, err)
		} else if want, err = r.desired(ctx); err == nil && loaded != nil && r.options.Caches.Ready() == nil {
			r.synced = r.syncedReport(loaded)
		}
		// Other replicas must be able to see what this one wants before they see its writes.
		r.reporter.publish(ctx, r.report(want))
		switch {
		case r.registrar == nil:
		case r.draining.Load():
			r.retire(ctx)
		default:
			r.setRegistered(r.register(ctx, want, err))
			r.reporter.publish(ctx, r.report(want))
		}
		pause := syncInterval
		if r.isWarmingUp() {
			pause = warmUpInterval
		}
		if !r.options.Revisions.changed.Wait(ctx, pause) {
			return
		}
	}
}

// desired keeps to the last plan until the caches of the newest revision are ready.
func (r *Reconciler) desired(ctx context.Context) (register.Desired, error) {
	want := register.Desired{Plan: r.plan, Roots: r.options.Certificates.Roots()}
	description, _ := r.options.Revisions.latest()
	isFresh := description.GetRevision() == r.plannedRevision && time.Since(r.plannedAt) < replanInterval
	if r.registrar == nil || description == nil || isFresh {
		return want, nil
	}
	if err := r.options.Caches.Ready(); err != nil {
		return want, fmt.Errorf("%w: %w", errNotRegistered, err)
	}
	plan, err := register.NewPlan(description.GetInterests(), *r.options.Endpoint, func() ([]kinds.Resource, error) {
		served, _, err := r.discovery.Resources(ctx)
		return served, err
	})
	if err != nil {
		return want, fmt.Errorf("planning the webhooks: %w", err)
	}
	r.plan, r.plannedRevision, r.plannedAt = plan, description.GetRevision(), time.Now()
	want.Plan = plan
	return want, nil
}

// isWarmingUp is bounded in time, so that lasting trouble does not mean lasting haste.
func (r *Reconciler) isWarmingUp() bool {
	state := r.options.Revisions.state.Load()
	awaitsPlan := r.registrar != nil && state.description.GetRevision() != r.plannedRevision || r.synced != nil && r.options.Caches.Ready() != nil
	return (awaitsPlan || !r.wasReady.Load() || errors.Is(r.registered(), register.ErrUnreached)) && time.Since(state.firstSeen) < warmUpTime
}

// register is given why the desired state is not that of the newest revision, if it is not.
func (r *Reconciler) register(ctx context.Context, want register.Desired, outdated error) error {
	if len(want.Roots) == 0 {
		want.Plan = nil // Nobody could call a replica that has no certificate.
	}
	want.Unreached = r.isUnreached()
	trusted, err := r.registrar.Sync(ctx, want)
	if errors.Is(err, register.ErrUnreached) {
		err = r.probe(ctx, err)
	}
	r.options.Certificates.Trusted(trusted)
	if err != nil && !errors.Is(err, register.ErrPartlyRegistered) {
		return err
	}
	if want.Plan == nil {
		err = errNotRegistered
	}
	return cmp.Or(outdated, err)
}

// retire is for a replica that is shutting down. It may be doing so because its namespace is being deleted.
func (r *Reconciler) retire(ctx context.Context) {
	if r.retired {
		return
	}
	err := r.registrar.Retire(ctx)
	if r.retired = err == nil; err != nil && ctx.Err() == nil {
		r.options.Logger.Warn("could not make sure that no webhook outlives Gavel's namespace", zap.Error(err))
	}
}

func (r *Reconciler) setRegistered(err error) {
	if before := r.registered(); err != nil && !errors.Is(err, errNotRegistered) && !errors.Is(err, register.ErrUnreached) && errorText(before) != err.Error() {
		r.options.Logger.Error("could not register the webhooks", zap.Error(err))
	}
	r.registration.Store(&err)
}

func (r *Reconciler) report(want register.Desired) installation.Report {
	description, _ := r.options.Revisions.latest()
	expires, certificateErr := r.options.Certificates.Health()
	// What failed while the policies and the role were changing is over.
	since := r.options.Revisions.state.Load().firstSeen.Add(time.Second)
	report := installation.Report{
		Version: r.options.Version, Revision: description.GetRevision(), LoadError: clip(description.GetLoadError()),
		ReadyError: errorText(r.Ready()), Draining: r.draining.Load(),
		Certificate:  installation.Certificate{Expires: expires, Error: errorText(certificateErr)},
		ReadErrors:   clipAll(r.missing.Load().reads, r.options.Caches.Refusals(since)),
		LedgerErrors: clipAll(r.missing.Load().ledger, r.options.LedgerWrites.Texts(since)),
	}
	report.PolicyDigest, report.Quotas = description.GetPolicyDigest(), r.options.Quotas()
	report.HasPolicyFiles, report.KubernetesVersion = description.GetHasPolicyFiles(), description.GetKubernetesVersion()
	report.Controllers, report.Shadow = description.GetControllers(), description.GetShadow()
	if r.options.Policies != nil {
		report.SyncError, report.PoliciesConfigMap = errorText(r.options.Policies.Err()), r.options.Policies.ConfigMap()
	}
	if r.options.Objects != nil {
		report.Synced, report.SyncError = r.synced, cmp.Or(report.SyncError, errorText(r.options.Objects.Err()))
		for _, text := range r.options.Statuses.Failures.Texts(since) {
			report.SyncError = cmp.Or(report.SyncError, clip("writing a status: "+text))
		}
	}
	for _, cache := range r.options.Caches.Health() {
		report.Caches = append(report.Caches, cacheReport(cache))
	}
	if r.registrar != nil {
		report.Registration = want.Report()
		report.Registration.Error = errorText(r.registered())
	}
	return report
}
