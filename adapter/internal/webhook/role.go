package webhook

import (
	"context"
	"errors"
	"time"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// An installer changes the policies and the adapter's role in two writes, and the server takes a moment to
// reload. A review that meets a missing permission in between waits, and is then judged again.

const rolePause = 100 * time.Millisecond

var errRoleLags = errors.New("the role does not fit the policies yet")

func isForbidden(fact *gavelv1.Fact) bool {
	return fact.GetUnavailable().GetReason() == gavelv1.Unavailable_REASON_FORBIDDEN
}

// canAwaitRole leaves time to answer, so that a permission which never comes is still named in a denial.
func (h *Handler) canAwaitRole(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	return h.options.PoliciesAreChanging != nil && ctx.Err() == nil && time.Until(deadline) > 5*rolePause && h.options.PoliciesAreChanging(ctx)
}
