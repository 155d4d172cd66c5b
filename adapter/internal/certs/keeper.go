package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// settleTime lets every API server hear of a new CA bundle before a certificate depends on it.
	settleTime  = 2 * time.Second
	loadTimeout = 10 * time.Second
)

var errNoCertificate = errors.New("there is no serving certificate yet")

// Options configure a Keeper.
type Options struct {
	Source Source
	// AwaitTrust holds a new certificate back until Trusted has been told of roots that vouch for it.
	AwaitTrust bool
	Logger     *zap.Logger
	Metrics    prometheus.Registerer
}

// Keeper serves the last good certificate of its source.
type Keeper struct {
	options Options
	expiry  prometheus.Gauge

	mutex         sync.RWMutex
	serving, next *Identity
	// nextTrusted is when clients were first known to trust next.
	nextTrusted time.Time
	loadErr     error
}

// NewKeeper returns a keeper that has no certificate until Load succeeds.
func NewKeeper(options Options) *Keeper {
	return &Keeper{options: options, expiry: promauto.With(options.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "gavel_adapter_certificate_expiry_timestamp_seconds", Help: "When the serving certificate or its CA expires, whichever is first.",
	})}
}

// Run follows the source until the context ends.
func (k *Keeper) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = k.Load(ctx) }, k.options.Source.interval) // Load logs its failures.
}

// Load looks at the source once. On an error the certificate in use stays.
func (k *Keeper) Load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var newest *Identity
	read, err := k.options.Source.newest(ctx)
	if err == nil {
		newest, err = parseIdentity(read)
	}
	if err == nil && newest.chainTo(newest.roots) == nil {
		leaf := newest.pair.Leaf
		err = fmt.Errorf("%s is not a server certificate that is valid now: it runs from %s to %s",
			certificateFile, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}

	k.mutex.Lock()
	defer k.mutex.Unlock()
	if err != nil && (k.loadErr == nil || k.loadErr.Error() != err.Error()) {
		k.options.Logger.Error("could not load a serving certificate", zap.Error(err))
	}
	switch k.loadErr = err; {
	case err != nil:
	case newest.equal(k.serving):
		k.next = nil
	case k.serving == nil || !k.options.AwaitTrust || time.Now().After(k.serving.expires):
		k.serve(newest)
	case !newest.equal(k.next):
		k.next, k.nextTrusted = newest, time.Time{}
	}
	return err
}

// Trusted says which roots the API server has been given.
func (k *Keeper) Trusted(roots []*x509.Certificate) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	switch {
	case k.next == nil:
	case k.next.chainTo(roots) == nil:
		k.nextTrusted = time.Time{}
	case k.nextTrusted.IsZero():
		k.nextTrusted = time.Now()
	case time.Since(k.nextTrusted) >= settleTime:
		k.serve(k.next)
	}
}

func (k *Keeper) serve(identity *Identity) {
	k.serving, k.next = identity, nil
	k.expiry.Set(float64(identity.expires.Unix()))
	k.options.Logger.Info("serving a certificate", zap.Stringer("serial", identity.pair.Leaf.SerialNumber), zap.Time("expires", identity.expires))
}

// Roots returns what the API server must trust, for the certificate in use and for the next.
func (k *Keeper) Roots() (roots []*x509.Certificate) {
	k.mutex.RLock()
	defer k.mutex.RUnlock()
	for _, identity := range []*Identity{k.serving, k.next} {
		if identity != nil {
			roots = append(roots, identity.roots...)
		}
	}
	return roots
}

// GetCertificate is for tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mutex.RLock()
	defer k.mutex.RUnlock()
	if k.serving == nil {
		return nil, errors.Join(errNoCertificate, k.loadErr)
	}
	return &k.serving.pair, nil
}

// Health returns when the certificate in use expires, and whatever needs a person's attention.
func (k *Keeper) Health() (expires time.Time, problem error) {
	k.mutex.RLock()
	defer k.mutex.RUnlock()
	if k.serving == nil {
		return time.Time{}, errors.Join(errNoCertificate, k.loadErr)
	}
	expires, problem = k.serving.expires, k.loadErr
	issued := k.serving.pair.Leaf.NotBefore.Add(backdating)
	if problem == nil && time.Until(expires) < expires.Sub(issued)/10 {
		problem = errors.New("less than a tenth of its lifetime is left")
	}
	return expires, problem
}
