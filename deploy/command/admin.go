package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

// serveAdmin serves probes and metrics, if an address was given, until stop is called.
func (p *process) serveAdmin(ctx context.Context, ready func() error) (stop func(), err error) {
	if p.adminListen == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.adminListen)
	if err != nil {
		return nil, fmt.Errorf("--admin-listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", probe(func() error { return nil }))
	routes.Handle("GET /readyz", probe(ready))
	routes.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{}))
	if p.profiling {
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	}
	admin := &http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := admin.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			p.logger.Error("the admin listener stopped", zap.Error(err))
		}
	}()
	p.logListening("admin", listener)
	return func() { _ = admin.Close() }, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(response, "ok\n")
	}
}

// logListening tells which address a listener got, which matters with port 0.
func (p *process) logListening(listener string, on net.Listener) {
	p.logger.Info("listening", zap.String("listener", listener), zap.String("address", dialAddress(on)))
}
