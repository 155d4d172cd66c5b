// Package grpctuning holds the transport settings of Gavel's gRPC server. The benchmark's server that does nothing shares them.
package grpctuning

import (
	"runtime"

	"google.golang.org/grpc"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// StreamWindowBytes is as much as a call can send before the server reads it.
	StreamWindowBytes     = 256 << 10
	connectionWindowBytes = 16 << 20
	// Workers keep their grown stacks, which a goroutine for each call would have to grow again.
	workersPerCPU = 16
)

// ServerOptions fix the windows, which spares gRPC its bandwidth probes.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(gavelv1.MaxMessageBytes),
		grpc.StaticStreamWindowSize(StreamWindowBytes),
		grpc.StaticConnWindowSize(connectionWindowBytes),
		grpc.NumStreamWorkers(uint32(workersPerCPU * runtime.GOMAXPROCS(0))),
	}
}
