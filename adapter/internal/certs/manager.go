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
	// propagationDelay lets every API server hear of a new CA bundle before a certificate depends on it.
	propagationDelay = 2 * time.Second
	loadTimeout      = 10 * time.Second
)

var errNoCertificate = errors.New("there is no serving certificate yet")

// Options configure a Manager.
type Options struct {
	Source Source
	// AwaitTrust holds a new certificate back until Trusted has been told of roots that vouch for it.
	AwaitTrust bool
	Logger     *zap.Logger
	Metrics    prometheus.Registerer
}

// Manager serves the last good certificate of its source.
type Manager struct {
	options Options
	expiry  prometheus.Gauge

	mutex         sync.RWMutex
	serving, next *Identity
	// nextTrusted is when clients were first known to trust next.
	nextTrusted time.Time
	loadErr     error
}

// NewManager returns a manager that has no certificate until Load succeeds.
func NewManager(options Options) *Manager {
	return &Manager{options: options, expiry: promauto.With(options.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "gavel_adapter_certificate_expiry_timestamp_seconds", Help: "When the serving certificate or its CA expires, whichever is first.",
	})}
}

// Run follows the source until the context ends.
func (m *Manager) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = m.Load(ctx) }, m.options.Source.interval) // Load logs its failures.
}

// Load looks at the source once. On an error the certificate in use stays.
func (m *Manager) Load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var newest *Identity
	read, err := m.options.Source.newest(ctx)
	if err == nil {
		newest, err = parseIdentity(read)
	}
	if err == nil && newest.chainTo(newest.roots) == nil {
		leaf := newest.pair.Leaf
		err = fmt.Errorf("%s is not a server certificate that is valid now: it runs from %s to %s",
			certificateFile, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}

	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err != nil && (m.loadErr == nil || m.loadErr.Error() != err.Error()) {
		m.options.Logger.Error("could not load a serving certificate", zap.Error(err))
	}
	switch m.loadErr = err; {
	case err != nil:
	case newest.equal(m.serving):
		m.next = nil
	case m.serving == nil || !m.options.AwaitTrust || time.Now().After(m.serving.expires):
		m.serve(newest)
	case !newest.equal(m.next):
		m.next, m.nextTrusted = newest, time.Time{}
	}
	return err
}

// Trusted says which roots the API server has been given.
func (m *Manager) Trusted(roots []*x509.Certificate) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch {
	case m.next == nil:
	case m.next.chainTo(roots) == nil:
		m.nextTrusted = time.Time{}
	case m.nextTrusted.IsZero():
		m.nextTrusted = time.Now()
	case time.Since(m.nextTrusted) >= propagationDelay:
		m.serve(m.next)
	}
}

func (m *Manager) serve(identity *Identity) {
	m.serving, m.next = identity, nil
	m.expiry.Set(float64(identity.expires.Unix()))
	m.options.Logger.Info("serving a certificate", zap.Stringer("serial", identity.pair.Leaf.SerialNumber), zap.Time("expires", identity.expires))
}

// Roots returns what the API server must trust, for the certificate in use and for the next.
func (m *Manager) Roots() (roots []*x509.Certificate) {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	for _, identity := range []*Identity{m.serving, m.next} {
		if identity != nil {
			roots = append(roots, identity.roots...)
		}
	}
	return roots
}

// GetCertificate is for tls.Config.
func (m *Manager) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	if m.serving == nil {
		return nil, errors.Join(errNoCertificate, m.loadErr)
	}
	return &m.serving.pair, nil
}

// Health returns when the certificate in use expires, and whatever needs a person's attention.
func (m *Manager) Health() (expires time.Time, problem error) {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	if m.serving == nil {
		return time.Time{}, errors.Join(errNoCertificate, m.loadErr)
	}
	expires, problem = m.serving.expires, m.loadErr
	issued := m.serving.pair.Leaf.NotBefore.Add(backdating)
	if problem == nil && time.Until(expires) < expires.Sub(issued)/10 {
		problem = errors.New("less than a tenth of its lifetime is left")
	}
	return expires, problem
}
