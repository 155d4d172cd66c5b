package gavel

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/gavel-policy/gavel/internal/grpc/grpctuning"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// responseWindowBytes is as much as a server can send on a call before the client reads it.
const responseWindowBytes = 4 << 20

// DialOptions configure a connection.
type DialOptions struct {
	// TLS, when nil, means plain text, which suits only loopback and Unix sockets.
	TLS *tls.Config
	// Streams makes Decide reuse streams, which saves CPU under load. The context's metadata and
	// trace then stay behind, and unary interceptors are passed by.
	Streams bool
	// TokenFile holds a ServiceAccount token with the audience gavel, for an adapter. It is read for each call, and needs TLS.
	TokenFile string
	// GRPC options are applied last.
	GRPC []grpc.DialOption
}

// Conn is a Decider that calls a server.
type Conn struct {
	connection *grpc.ClientConn
	service    gavelv1.DecisionServiceClient
	streams    *streamPool // nil unless they were asked for
}

// Dial prepares a connection to "host:port" or "unix:///path". It connects on first use, reconnects
// by itself, and balances over all the addresses of a name such as a headless Service's.
func Dial(address string, options DialOptions) (*Conn, error) {
	transport := insecure.NewCredentials()
	if options.TLS != nil {
		transport = credentials.NewTLS(options.TLS)
	}
	if options.TokenFile != "" {
		options.GRPC = append([]grpc.DialOption{grpc.WithPerRPCCredentials(tokenFile(options.TokenFile))}, options.GRPC...)
	}
	connection, err := grpc.NewClient(address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(gavelv1.MaxMessageBytes)),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(responseWindowBytes),
		grpc.WithStaticConnWindowSize(grpctuning.ConnectionWindowBytes),
		// gRPC's own back-off reaches two minutes, for which writes would stay blocked after a restart.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}, options.GRPC...)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", address, err)
	}
	conn := &Conn{connection: connection, service: gavelv1.NewDecisionServiceClient(connection)}
	if options.Streams {
		conn.streams = &streamPool{service: conn.service}
	}
	return conn, nil
}

// Decide makes one round of a decision.
func (c *Conn) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if c.streams != nil {
		return c.streams.decide(ctx, request)
	}
	return c.service.Decide(ctx, request)
}

// DecideRelease judges manifests in order. Only a server answers with needs, and never an adapter.
func (c *Conn) DecideRelease(ctx context.Context, request *gavelv1.DecideReleaseRequest) (*gavelv1.DecideReleaseResponse, error) {
	return gavelv1.NewReleaseServiceClient(c.connection).DecideRelease(ctx, request, grpc.MaxCallRecvMsgSize(2*gavelv1.MaxReleaseResponseBytes))
}

// LoadSynced is for an adapter that syncs policy objects.
func (c *Conn) LoadSynced(ctx context.Context, request *gavelv1.LoadSyncedRequest) (*gavelv1.LoadSyncedResponse, error) {
	return gavelv1.NewSyncServiceClient(c.connection).LoadSynced(ctx, request)
}

// CheckObject says what a server with synced policies would make of one more.
func (c *Conn) CheckObject(ctx context.Context, request *gavelv1.CheckObjectRequest) (*gavelv1.CheckObjectResponse, error) {
	return gavelv1.NewSyncServiceClient(c.connection).CheckObject(ctx, request)
}

// Describe outlines the server's policy set.
func (c *Conn) Describe(ctx context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return c.service.Describe(ctx, request)
}

// Close ends the connection.
func (c *Conn) Close() error { return c.connection.Close() }
