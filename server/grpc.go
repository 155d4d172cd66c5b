package server

import (
	"context"
	"net"
	"time"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/internal/grpc/grpctuning"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// stopGrace bounds the wait for open calls, since a health watch never ends by itself.
const stopGrace = 10 * time.Second

// Serve answers gRPC calls and follows the policy files until ctx ends, then lets open calls finish.
// Call it once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	interceptor := s.interceptor()
	grpcServer := grpc.NewServer(s.grpcOptions(interceptor)...)
	grpcServer.RegisterService(describeService(newInFlight(s.options.MaxInFlightRequests, s.options.MaxInFlightBytes), interceptor), service{server: s})
	s.health.SetServingStatus(gavelv1.DecisionService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)
	healthv1.RegisterHealthServer(grpcServer, s.health)
	reflection.Register(grpcServer)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.watchFiles(ctx)
	served := make(chan error, 1)
	go func() { served <- grpcServer.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	s.Drain()
	deadline := time.AfterFunc(stopGrace, grpcServer.Stop)
	defer deadline.Stop()
	grpcServer.GracefulStop()
	return nil
}

// Drain makes the gRPC health service report NOT_SERVING. Calls are still answered.
func (s *Server) Drain() { s.health.Shutdown() }

// interceptor is one function, so that it can also be put around each request of a stream.
func (s *Server) interceptor() grpc.UnaryServerInterceptor {
	var interceptors []grpc.UnaryServerInterceptor
	if s.options.Metrics != nil {
		calls := grpcprometheus.NewServerMetrics(grpcprometheus.WithServerHandlingTimeHistogram(
			grpcprometheus.WithHistogramBuckets(prometheus.ExponentialBuckets(0.0001, 3, 11))))
		s.options.Metrics.MustRegister(calls)
		interceptors = append(interceptors, calls.UnaryServerInterceptor())
	}
	interceptors = append(interceptors,
		logCalls(s.options.Logger),
		recovery.UnaryServerInterceptor(recovery.WithRecoveryHandler(func(panicked any) error {
			s.options.Logger.Error("a call panicked", zap.Any("panic", panicked), zap.Stack("stack"))
			return status.Error(codes.Internal, "the server panicked; see its log")
		})),
	)
	return chain(interceptors)
}

func chain(interceptors []grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(interceptors) == 1 {
		return interceptors[0]
	}
	outer, inner := interceptors[0], chain(interceptors[1:])
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		return outer(ctx, request, info, func(ctx context.Context, request any) (any, error) { return inner(ctx, request, info, handle) })
	}
}

func (s *Server) grpcOptions(interceptor grpc.UnaryServerInterceptor) []grpc.ServerOption {
	options := append(grpctuning.ServerOptions(), grpc.UnaryInterceptor(interceptor))
	if s.options.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.options.TLS)))
	}
	if s.options.Tracing != nil {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler(
			otelgrpc.WithTracerProvider(s.options.Tracing), otelgrpc.WithPropagators(propagation.TraceContext{}))))
	}
	return options
}
