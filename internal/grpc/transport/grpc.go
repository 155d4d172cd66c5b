// Package transport serves a decision service over gRPC, and bounds the calls in flight.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"time"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/internal/grpc/grpctuning"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// stopGrace bounds the wait for open calls, since a health watch never ends by itself.
	stopGrace = 10 * time.Second
	// Workers keep their grown stacks, which a goroutine for each call would have to grow again.
	workersPerCPU = 16
	// pingInterval is shorter than the minute after which most proxies close an idle connection.
	pingInterval = 30 * time.Second
	// minPingInterval accepts any client's pings. By default gRPC hangs up on more than one in five minutes.
	minPingInterval = 500 * time.Millisecond
)

// Options configure Serve. Metrics, TLS and Tracing may be nil.
type Options struct {
	Health              *health.Server
	Logger              *zap.Logger
	Metrics             prometheus.Registerer
	TLS                 *tls.Config
	Tracing             trace.TracerProvider
	MaxInFlightRequests int
	MaxInFlightBytes    int64
	// MaxMessageBytes is gavelv1.MaxMessageBytes unless it is set.
	MaxMessageBytes int
	// MaxCallsPerConnection, when set, bounds the calls that can wait for room.
	MaxCallsPerConnection uint32
	// Authenticate, when set, guards all but the health service. It is asked again for each request of a stream.
	Authenticate auth.AuthFunc
	// Sync, when set, is served too. Health is then the caller's to set.
	Sync gavelv1.SyncServiceServer
}

// Serve answers calls until ctx ends, then lets open calls finish.
func Serve(ctx context.Context, listener net.Listener, decider Decider, options Options) error {
	options.MaxMessageBytes = cmp.Or(options.MaxMessageBytes, gavelv1.MaxMessageBytes)
	interceptor := options.interceptor()
	server := grpc.NewServer(options.serverOptions(interceptor)...)
	(&service{decider: decider, inFlight: newInFlight(options), interceptor: interceptor, authenticate: options.Authenticate}).register(server)
	if options.Sync != nil {
		gavelv1.RegisterSyncServiceServer(server, options.Sync)
	} else {
		SetHealth(options.Health, true)
	}
	healthv1.RegisterHealthServer(server, options.Health)
	reflection.Register(server)

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	options.Health.Shutdown()
	defer time.AfterFunc(stopGrace, server.Stop).Stop()
	server.GracefulStop()
	return nil
}

// SetHealth speaks for the server and for each of its services.
func SetHealth(server *health.Server, serving bool) {
	state := healthv1.HealthCheckResponse_NOT_SERVING
	if serving {
		state = healthv1.HealthCheckResponse_SERVING
	}
	for _, service := range []string{"", gavelv1.DecisionService_ServiceDesc.ServiceName, gavelv1.ReleaseService_ServiceDesc.ServiceName} {
		server.SetServingStatus(service, state)
	}
}

// interceptor is one function, so that it can also be put around each request of a stream.
func (o Options) interceptor() grpc.UnaryServerInterceptor {
	var interceptors []grpc.UnaryServerInterceptor
	if o.Metrics != nil {
		calls := grpcprometheus.NewServerMetrics(grpcprometheus.WithServerHandlingTimeHistogram(
			grpcprometheus.WithHistogramBuckets(prometheus.ExponentialBuckets(0.0001, 3, 11))))
		o.Metrics.MustRegister(calls)
		interceptors = append(interceptors, calls.UnaryServerInterceptor())
	}
	interceptors = append(interceptors,
		logCalls(o.Logger),
		recovery.UnaryServerInterceptor(recovery.WithRecoveryHandler(func(panicked any) error {
			o.Logger.Error("a call panicked", zap.Any("panic", panicked), zap.Stack("stack"))
			return status.Error(codes.Internal, "the server panicked; see its log")
		})),
	)
	if o.Authenticate != nil {
		interceptors = append(interceptors, selector.UnaryServerInterceptor(auth.UnaryServerInterceptor(o.Authenticate), isGuarded))
	}
	return chain(interceptors)
}

// isGuarded spares probes, which have no credentials.
var isGuarded = selector.MatchFunc(func(_ context.Context, call interceptors.CallMeta) bool {
	return call.Service != healthv1.Health_ServiceDesc.ServiceName
})

func chain(interceptors []grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(interceptors) == 1 {
		return interceptors[0]
	}
	outer, inner := interceptors[0], chain(interceptors[1:])
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		return outer(ctx, request, info, func(ctx context.Context, request any) (any, error) { return inner(ctx, request, info, handle) })
	}
}

func (o Options) serverOptions(interceptor grpc.UnaryServerInterceptor) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.UnaryInterceptor(interceptor),
		grpc.MaxRecvMsgSize(o.MaxMessageBytes),
		grpc.MaxConcurrentStreams(o.MaxCallsPerConnection),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.StaticStreamWindowSize(grpctuning.StreamWindowBytes),
		grpc.StaticConnWindowSize(grpctuning.ConnectionWindowBytes),
		grpc.NumStreamWorkers(uint32(workersPerCPU * runtime.GOMAXPROCS(0))),
	}
	if o.Authenticate != nil {
		options = append(options, grpc.StreamInterceptor(selector.StreamServerInterceptor(auth.StreamServerInterceptor(o.Authenticate), isGuarded)))
	}
	if o.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(o.TLS)))
	}
	if o.Tracing != nil {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler(
			otelgrpc.WithTracerProvider(o.Tracing), otelgrpc.WithPropagators(propagation.TraceContext{}))))
	}
	return options
}
