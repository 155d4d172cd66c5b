package adapter

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/adapter/internal/replica"
)

const (
	maxHeaderBytes = 64 << 10
	// callTimeout is past the longest time for which an API server waits.
	callTimeout = 35 * time.Second
	// idleTimeout outlasts the API server's own 90 s. A connection that closes just as it is reused fails that call.
	idleTimeout = 5 * time.Minute
	// shutdownTimeout is how long open calls get to finish: the default webhook timeout.
	shutdownTimeout = DefaultWebhookTimeout
	// outageCheckInterval is how soon idle connections are closed once the server is known to be down.
	outageCheckInterval = 200 * time.Millisecond
)

func (a *Adapter) serveHTTPS(ctx context.Context, listener net.Listener) error {
	// Over HTTP/2, reviews that wait for their turn would fill the window that they share with the rest.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler:           http.HandlerFunc(a.serveHTTP),
		Protocols:         &protocols,
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: a.certificates.GetCertificate},
		ReadHeaderTimeout: a.headerTimeout(),
		ReadTimeout:       callTimeout,
		WriteTimeout:      callTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          zap.NewStdLog(a.options.Logger),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The API server pools connections, and pays no heed to readiness when it reuses one. Each would fail a call.
	go wait.UntilWithContext(ctx, func(context.Context) {
		if replica.CanServe(a.revisions, a.certificates) != nil {
			// Turning them off closes the idle ones. Left off, they would outlast the outage until the next check.
			server.SetKeepAlivesEnabled(false)
			server.SetKeepAlivesEnabled(true)
		}
	}, outageCheckInterval)
	stopped := make(chan error, 1)
	go func() { stopped <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	a.Drain()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		a.options.Logger.Warn("closing calls that did not finish in time", zap.Error(err))
		return server.Close()
	}
	return nil
}

// headerTimeout also bounds the TLS handshake, for which a busy API server may need all its time.
func (a *Adapter) headerTimeout() time.Duration {
	if registration := a.options.Registration; registration != nil {
		return max(registration.Timeout, DefaultWebhookTimeout)
	}
	return DefaultWebhookTimeout
}

func (a *Adapter) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !a.takesCalls() {
		w.Header().Set("Connection", "close")
	}
	if a.options.Tracing != nil {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := a.options.Tracing.Tracer("gavel/adapter").Start(ctx, "review "+r.URL.Path, trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		r = r.WithContext(ctx)
	}
	a.handler.ServeHTTP(w, r)
}
