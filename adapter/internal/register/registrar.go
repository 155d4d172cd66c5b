// Package register keeps the webhook configurations in step with the loaded rules.
package register

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// Options configure a Registrar.
type Options struct {
	Configurations installation.Configurations
	Replicas       installation.Replicas
	Core           coreclient.CoreV1Interface
	// Namespace is the replicas' own.
	Namespace string
	Logger    *zap.Logger
	Metrics   prometheus.Registerer
}

// Registrar is one replica's part in keeping the configurations. It is for one goroutine.
//
// Replicas may want different webhooks for a time. Each writes a plan once, when it first has it.
// After that it gives way to any other plan for as long as a live replica reports wanting that one.
type Registrar struct {
	options Options
	// applied is the fingerprint last written, or found in place.
	applied map[installation.Kind]string
	// installed marks a configuration that an installer made. Its deletion is an uninstall.
	installed map[installation.Kind]bool

	writes    prometheus.Counter
	suspended prometheus.Gauge
}

// New returns a registrar, and registers its metrics.
func New(options Options) *Registrar {
	factory := promauto.With(options.Metrics)
	return &Registrar{
		options: options, applied: map[installation.Kind]string{}, installed: map[installation.Kind]bool{},
		writes:    factory.NewCounter(prometheus.CounterOpts{Name: "gavel_adapter_registration_writes_total", Help: "Writes of a webhook configuration."}),
		suspended: factory.NewGauge(prometheus.GaugeOpts{Name: "gavel_breakglass_active", Help: "1 while gavel breakglass has suspended enforcement."}),
	}
}

// Desired is what a replica needs of the configurations.
type Desired struct {
	// Plan is nil while there is none; CA bundles and suspensions are then still looked after.
	Plan  *Plan
	Roots []*x509.Certificate
}

// Report is the desired state as other replicas must have seen it before Sync is called.
func (d Desired) Report() *installation.Registration {
	report := &installation.Registration{Roots: rootsByDigest{}.add(d.Roots).digests()}
	if d.Plan != nil {
		report.Fingerprint = d.Plan.Fingerprint
	}
	return report
}

// ErrHalfRegistered means that one configuration is gone for good, and that the other is up to date.
var ErrHalfRegistered = errors.New("only one webhook configuration is left")

var errGone = errors.New("install again to restore it")

// Sync brings both configurations up to date. It returns the roots that the API server now trusts,
// also with ErrHalfRegistered.
func (r *Registrar) Sync(ctx context.Context, want Desired) (trusted []*x509.Certificate, err error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
		trusted, err = r.sync(ctx, want)
		return err
	})
	return trusted, err
}

func (r *Registrar) sync(ctx context.Context, want Desired) ([]*x509.Certificate, error) {
	// gavel breakglass writes in the other order, so a mutating configuration is never newer than the record.
	mutating, err := r.read(ctx, installation.Mutating)
	if err != nil {
		return nil, err
	}
	validating, err := r.read(ctx, installation.Validating)
	if err != nil {
		return nil, err
	}
	record := validating
	if isBlank(record) {
		record = mutating
	}
	suspension := installation.SuspensionOf(record)
	expired := suspension != nil && !suspension.ActiveAt(time.Now())
	if expired {
		suspension = nil
	}
	peers := sync.OnceValues(func() ([]installation.Replica, error) { return r.options.Replicas.List(ctx) })
	var gone []error
	for _, configuration := range []*installation.Configuration{mutating, validating} {
		// The one that is left still sends calls here, so it must be looked after.
		if err := r.reconcile(ctx, configuration, want, suspension, peers); errors.Is(err, errGone) {
			gone = append(gone, err)
		} else if err != nil {
			return nil, err
		}
	}
	if suspension != nil {
		r.suspended.Set(1)
	} else {
		r.suspended.Set(0)
	}
	if expired {
		r.options.Logger.Warn("the break-glass time is over, and policies are enforced again")
		if err := installation.Announce(ctx, r.options.Core, record, installation.SuspensionEnded, "Its time is over: policies are enforced again."); err != nil {
			r.options.Logger.Warn("could not announce the end of a suspension", zap.Error(err))
		}
	}
	if len(gone) == 1 {
		return want.Roots, fmt.Errorf("%w: %w", ErrHalfRegistered, gone[0])
	}
	return want.Roots, errors.Join(gone...)
}

func isBlank(configuration *installation.Configuration) bool {
	return configuration.ResourceVersion == ""
}

// read returns a blank if there is no such configuration.
func (r *Registrar) read(ctx context.Context, kind installation.Kind) (*installation.Configuration, error) {
	configuration, err := r.options.Configurations.Get(ctx, kind)
	if apierrors.IsNotFound(err) {
		configuration = r.options.Configurations.Blank(kind)
		metav1.SetMetaDataLabel(&configuration.ObjectMeta, installation.Label, configuration.Name)
		return configuration, nil
	} else if err != nil {
		return nil, err
	}
	if owner := configuration.Annotations[installation.NamespaceAnnotation]; owner != "" && owner != r.options.Namespace {
		return nil, fmt.Errorf("%s %s belongs to the installation in namespace %s: delete it, or give this one another --name", kind, configuration.Name, owner)
	}
	r.installed[kind] = configuration.Labels[installation.Label] == ""
	return configuration, nil
}

// reconcile updates a configuration. It creates a blank one if there is a plan, and if that is this replica's to do.
func (r *Registrar) reconcile(ctx context.Context, found *installation.Configuration, want Desired, suspension *installation.Suspension, peers listPeers) error {
	switch {
	case isBlank(found) && r.installed[installation.Kind(found.Kind)]:
		return fmt.Errorf("%s %s was deleted; it came from an installer, so %w", found.Kind, found.Name, errGone)
	case isBlank(found) && want.Plan == nil:
		return nil
	}
	err := r.update(ctx, found, want, suspension, peers)
	if isBlank(found) && apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; grant that, or %w", err, errGone)
	}
	return err
}

type listPeers = func() ([]installation.Replica, error)

func (r *Registrar) update(ctx context.Context, found *installation.Configuration, want Desired, suspension *installation.Suspension, peers listPeers) error {
	kind, next := installation.Kind(found.Kind), found.DeepCopy()
	applies := want.Plan != nil && !r.yieldsToPeer(found, want.Plan, peers)
	if applies {
		want.Plan.applyTo(next)
		if err := r.adopt(ctx, next); err != nil {
			return err
		}
	}
	bundle, err := certutil.EncodeCertificates(neededRoots(found, want, peers)...)
	if err != nil {
		return err
	}
	for i := range next.Webhooks {
		next.Webhooks[i].ClientConfig.CABundle = bundle
	}
	installation.Suspend(next, suspension)

	if !equality.Semantic.DeepEqual(found, next) {
		if err := r.options.Configurations.Save(ctx, next); err != nil {
			return err
		}
		r.writes.Inc()
		r.options.Logger.Info("wrote a webhook configuration", zap.String("kind", found.Kind), zap.Int("webhooks", len(next.Webhooks)),
			zap.String("fingerprint", next.Annotations[installation.FingerprintAnnotation]))
	}
	if applies {
		r.applied[kind] = want.Plan.Fingerprint
	}
	return nil
}

func (r *Registrar) yieldsToPeer(found *installation.Configuration, plan *Plan, peers listPeers) bool {
	registered := found.Annotations[installation.FingerprintAnnotation]
	if registered == "" || registered == plan.Fingerprint || r.applied[installation.Kind(found.Kind)] != plan.Fingerprint {
		return false
	}
	return mayBeWanted(peers, func(peer installation.Replica) bool {
		return !peer.Draining && peer.Registration.Fingerprint == registered
	})
}

// neededRoots keeps the roots found for as long as some replica depends on them.
func neededRoots(found *installation.Configuration, want Desired, peers listPeers) []*x509.Certificate {
	ours, roots := rootsByDigest{}.add(want.Roots), rootsIn(found)
	maps.DeleteFunc(roots, func(key string, _ *x509.Certificate) bool {
		return ours[key] == nil && !mayBeWanted(peers, func(peer installation.Replica) bool { return slices.Contains(peer.Registration.Roots, key) })
	})
	return roots.add(want.Roots).sorted()
}

// mayBeWanted is also true when the replicas cannot be listed.
func mayBeWanted(peers listPeers, wants func(installation.Replica) bool) bool {
	replicas, err := peers()
	return err != nil || slices.ContainsFunc(replicas, func(peer installation.Replica) bool {
		return peer.AliveAt(time.Now()) && peer.Registration != nil && wants(peer)
	})
}
