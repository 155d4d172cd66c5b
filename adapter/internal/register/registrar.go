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
	// Now is the API server's time.
	Now func() time.Time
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
	// stored is each configuration as it was last read or written.
	stored map[installation.Kind]*installation.Configuration

	writes    prometheus.Counter
	suspended prometheus.Gauge
}

// New returns a registrar, and registers its metrics.
func New(options Options) *Registrar {
	factory := promauto.With(options.Metrics)
	return &Registrar{
		options: options, applied: map[installation.Kind]string{}, installed: map[installation.Kind]bool{},
		stored:    map[installation.Kind]*installation.Configuration{},
		writes:    factory.NewCounter(prometheus.CounterOpts{Name: "gavel_adapter_registration_writes_total", Help: "Writes of a webhook configuration."}),
		suspended: factory.NewGauge(prometheus.GaugeOpts{Name: "gavel_breakglass_active", Help: "1 while gavel breakglass has suspended enforcement."}),
	}
}

// Desired is what a replica needs of the configurations.
type Desired struct {
	// Plan is nil while there is none; CA bundles and suspensions are then still looked after.
	Plan  *Plan
	Roots []*x509.Certificate
	// Unreached holds a first registration back to the probe's webhook, since the others would refuse writes.
	Unreached bool
}

// Report is the desired state as other replicas must have seen it before Sync is called.
func (d Desired) Report() *installation.Registration {
	report := &installation.Registration{Roots: rootsByDigest{}.add(d.Roots).digests()}
	if d.Plan != nil {
		report.Fingerprint = d.Plan.Fingerprint
	}
	return report
}

// ErrPartlyRegistered means that a configuration is not up to date, but that the replica must take calls all the same.
var ErrPartlyRegistered = errors.New("only some webhooks are registered")

// ErrUnreached comes with ErrPartlyRegistered while only the probe's webhook is registered.
var ErrUnreached = errors.New("nothing is enforced until the API server has reached the webhook once")

var (
	errGone    = errors.New("install again to restore it")
	errForeign = errors.New("delete it, or give this one another --name")
)

// Sync brings each configuration up to date, whatever becomes of the other. Even with an error, it
// returns those of the wanted roots that every webhook is known to trust.
func (r *Registrar) Sync(ctx context.Context, want Desired) (trusted []*x509.Certificate, err error) {
	var failures []error
	err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
		failures = r.sync(ctx, want)
		if i := slices.IndexFunc(failures, lostRace); i >= 0 {
			return failures[i]
		}
		return nil
	})
	if r.isSuspended() {
		r.suspended.Set(1)
	} else {
		r.suspended.Set(0)
	}
	trusted, isCalled := r.trusted(want.Roots)
	oneIsGone := len(failures) == 1 && errors.Is(failures[0], errGone)
	isProbing := len(failures) > 0 && errors.Is(failures[0], ErrUnreached)
	// Staying unready would fail the calls of the webhooks that are in place.
	if err == nil && len(failures) > 0 && (oneIsGone || isProbing || isCalled && len(trusted) > 0) {
		return trusted, fmt.Errorf("%w: %w", ErrPartlyRegistered, errors.Join(failures...))
	}
	return trusted, errors.Join(failures...)
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// sync returns an error for each configuration that is not up to date.
func (r *Registrar) sync(ctx context.Context, want Desired) (failures []error) {
	var found []*installation.Configuration
	record := &installation.Configuration{}
	// gavel breakglass writes in the other order, so a mutating configuration is never newer than the record.
	for _, kind := range []installation.Kind{installation.Mutating, installation.Validating} {
		configuration, err := r.read(ctx, kind)
		if errors.Is(err, errForeign) {
			want.Plan = nil // The other configuration's name is that installation's too.
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if found = append(found, configuration); installation.IsKept(configuration) {
			record = configuration
		}
		r.stored[kind] = configuration
	}
	suspension := installation.SuspensionOf(record)
	expired := suspension != nil && !suspension.ActiveAt(r.options.Now())
	if expired {
		suspension = nil
	}
	peers := sync.OnceValues(func() ([]installation.Replica, error) {
		replicas, err := r.options.Replicas.List(ctx)
		return slices.DeleteFunc(replicas, func(peer installation.Replica) bool { return !peer.AliveAt(r.options.Now()) }), err
	})
	isCalled := slices.ContainsFunc(found, func(c *installation.Configuration) bool { return installation.CountWebhooks(c) > 0 })
	// With a configuration missing or suspended there may be no probe to wait for.
	holdsBack := want.Unreached && !isCalled && suspension == nil && len(failures) == 0 && !slices.ContainsFunc(found, isBlank) &&
		want.Plan != nil && want.Plan.probe != nil
	if holdsBack {
		want.Plan = &Plan{probe: want.Plan.probe, Fingerprint: installation.ProbeName}
	}
	for _, configuration := range found {
		if err := r.reconcile(ctx, configuration, want, suspension, peers); err != nil {
			failures = append(failures, err)
		}
	}
	if holdsBack && len(failures) == 0 {
		failures = []error{ErrUnreached}
	}
	if expired && !r.isSuspended() {
		r.options.Logger.Warn("the break-glass time is over, and policies are enforced again")
		if err := installation.Announce(ctx, r.options.Core, record, installation.SuspensionEnded, "Its time is over: policies are enforced again."); err != nil {
			r.options.Logger.Warn("could not announce the end of a suspension", zap.Error(err))
		}
	}
	return failures
}

// isSuspended goes by what the API server holds, which may be a suspension whose time is over.
func (r *Registrar) isSuspended() bool {
	for _, configuration := range r.stored {
		if installation.SuspensionOf(configuration) != nil {
			return true
		}
	}
	return false
}

// trusted returns those of the roots that every webhook has, and whether there is any webhook.
func (r *Registrar) trusted(roots []*x509.Certificate) (_ []*x509.Certificate, isCalled bool) {
	if len(r.stored) == 0 {
		return nil, false
	}
	for _, configuration := range r.stored {
		if installation.CountWebhooks(configuration) > 0 {
			bundle := rootsIn(configuration)
			roots, isCalled = slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool { return bundle[digest(root.Raw)] == nil }), true
		}
	}
	return roots, isCalled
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
		return nil, fmt.Errorf("%s %s belongs to the installation in namespace %s: %w", kind, configuration.Name, owner, errForeign)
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
	if err != nil && !lostRace(err) && !isBlank(found) && want.Plan != nil {
		// A platform may refuse the new webhooks. The old ones still need their CA, and the end of a suspension.
		if upkeepErr := r.update(ctx, found, Desired{Roots: want.Roots}, suspension, peers); upkeepErr != nil {
			return upkeepErr
		}
	}
	return err
}

// listPeers returns the live replicas.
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
		r.stored[kind] = next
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
		return peer.Registration != nil && wants(peer)
	})
}
