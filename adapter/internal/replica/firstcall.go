package replica

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// A new pod's Service gets its endpoint only after the pod is ready, and a firewall may keep the API server
// out for good. Webhooks that were registered before then would refuse writes.

// spreadTime lets the endpoint reach the other API servers' nodes.
const spreadTime = time.Second

func (r *Reconciler) isUnreached() bool {
	if r.options.PodName == "" || r.cannotProbe {
		return false
	}
	first := r.options.FirstProbe()
	return first == nil || time.Since(*first) < spreadTime
}

// probe adds to the registrar's error why the API server's call failed. The call may go to any replica, and that one registers.
func (r *Reconciler) probe(ctx context.Context, unreached error) error {
	if !r.wasReady.Load() {
		return unreached
	}
	switch err := installation.Probe(ctx, r.options.Client.CoreV1(), r.options.Namespace); {
	case installation.IsUnreachable(err):
		return fmt.Errorf("%w: %w", unreached, err)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsInternalError(err):
		// Something else refuses the probe, and enforcement must not wait for that to change.
		r.cannotProbe = true
	}
	return unreached
}
