package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/zapr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/gavel-policy/gavel/deploy/internal/gcsettings"
	"github.com/gavel-policy/gavel/deploy/internal/programpages"
)

const defaultDrain = 5 * time.Second

// processFlags are those of every long-running command.
type processFlags struct {
	adminListen   string
	drain         time.Duration
	logLevel      string
	traceEndpoint string
	profiling     bool
}

func addProcessFlags(command *cobra.Command, drain time.Duration) *processFlags {
	f, flags := &processFlags{}, command.Flags()
	flags.StringVar(&f.adminListen, "admin-listen", "", "serve /healthz, /readyz and /metrics in plain HTTP on this address")
	flags.DurationVar(&f.drain, "drain", drain, "how long to keep answering, unready, after SIGTERM")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&f.traceEndpoint, "trace-endpoint", "", "send OpenTelemetry traces to this OTLP/gRPC URL, such as http://collector:4317")
	flags.BoolVar(&f.profiling, "profiling", false, "serve /debug/pprof on --admin-listen")
	return f
}

// process is what a long-running command hands down to its parts.
type process struct {
	*processFlags
	logger   *zap.Logger
	registry *prometheus.Registry
	// tracing is nil unless traces are exported.
	tracing     trace.TracerProvider
	flushTraces func()
	// onDrain, when set, is called as the process turns unready.
	onDrain func()
}

// start names the process, as in "gavel-server", for its logs and traces.
func (f *processFlags) start(command *cobra.Command, name string) (*process, error) {
	level, err := zapcore.ParseLevel(f.logLevel)
	if err != nil {
		return nil, fmt.Errorf("--log-level: %w", err)
	}
	gcsettings.Apply()
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(command.ErrOrStderr())), level)
	// Sampled, so that an outage that fails every call cannot flood the log.
	logger := zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 100, 100)).Named(name)
	// client-go's verbose levels print request bodies, Secrets among them.
	klog.SetLogger(zapr.NewLogger(logger.WithOptions(zap.IncreaseLevel(max(level, zapcore.InfoLevel)))))

	p := &process{processFlags: f, logger: logger, registry: prometheus.NewRegistry(), flushTraces: func() {}}
	p.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if f.traceEndpoint != "" {
		err = p.exportTraces(command.Context(), name)
	}
	return p, err
}

var errDraining = errors.New("shutting down")

// run calls the parts, and ends their context once one fails or a signal's drain time is over.
func (p *process) run(ctx context.Context, ready func() error, parts ...func(context.Context) error) error {
	defer p.flushTraces()
	programpages.Release()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)

	var draining atomic.Bool
	stopAdmin, err := p.serveAdmin(ctx, func() error {
		if draining.Load() {
			return errDraining
		}
		return ready()
	})
	if err != nil {
		return err
	}
	defer stopAdmin()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		running.Go(func() error { return part(ctx) })
	}
	select {
	case <-ctx.Done():
	case received := <-signals:
		draining.Store(true)
		if p.onDrain != nil {
			p.onDrain()
		}
		// Ctrl-C comes from a person, who has no load balancer to wait for.
		if received == syscall.SIGTERM {
			p.logger.Info("draining", zap.Duration("for", p.drain))
			select {
			case <-time.After(p.drain):
			case <-signals:
			case <-ctx.Done():
			}
		}
		stop()
	}
	return running.Wait()
}
