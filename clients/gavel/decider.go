// Package gavel is the Go client of the Gavel decision service.
//
// Dial reaches a server. A Client adds the facts loop: it answers the server's questions about the
// cluster from a facts.Source until there is a decision.
package gavel

import (
	"context"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A Decider is the decision service, over a connection or in process. Its errors are gRPC statuses.
type Decider interface {
	// Decide makes one round: it may answer with needs.
	Decide(context.Context, *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error)
	Describe(context.Context, *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error)
}
