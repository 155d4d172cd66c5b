// Package grpctuning holds the flow-control windows that Gavel's server and its callers both rely on.
// They are fixed, which spares gRPC its bandwidth probes: a ping for nearly every small call.
package grpctuning

const (
	// StreamWindowBytes is as much as a call can send before the server reads it.
	StreamWindowBytes = 256 << 10
	// ConnectionWindowBytes is as much as all the calls of a connection can have on the way.
	ConnectionWindowBytes = 16 << 20
)
