// Package effects has what the ledger's two effects, charges to quotas and claims of values, have in common.
package effects

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// AdvisoryWait bounds the delay that an effect which cannot deny may add to a write.
	AdvisoryWait = time.Second
	// SettleTimeout bounds the wait to learn what became of the recent writes that keep another out.
	SettleTimeout = 2 * time.Second
	// CodeUnavailable is the code of a refusal that is the ledger's own failure.
	CodeUnavailable = "LedgerUnavailable"
)

// WithSettleTimeout ends after SettleTimeout, or half the time that is left if that is sooner.
func WithSettleTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, bounded := ctx.Deadline(); bounded {
		return context.WithTimeout(ctx, min(SettleTimeout, time.Until(deadline)/2))
	}
	return context.WithTimeout(ctx, SettleTimeout)
}

// Env is what quotas and claims work with.
type Env struct {
	Objects   storage.Reader
	Informers *informers.Factory
	Meter     Meter
	// Plan returns that of the revision that is serving.
	Plan func() *Plan
	// Installation is the name of the one that this replica belongs to.
	Installation string
	// Expiry is how long a write that was admitted, and never seen stored, keeps what it took.
	Expiry time.Duration
	Writes storage.WriteCounter
	Logger *zap.Logger
}

// ReportFailure is told of background work that failed.
type ReportFailure func(doing string, name zap.Field, err error)

// Write identifies what an admission would store.
type Write struct {
	Resource        kinds.Resource
	Namespace, Name string
	UID             types.UID
	// Replaces is the old object's resourceVersion. It is empty for a create.
	Replaces string
	DryRun   bool
}

// NewNonce returns a text that tells one admitted write from every other.
func NewNonce() string { return rand.Text()[:13] }

// ErrStale means that a quota, or the holder of a value, has changed since the decision read it. Decide again.
var ErrStale = errors.New("a quota or the holder of a value has changed since the decision")

// Refusal is a denial of a write that the rules had allowed.
type Refusal struct {
	Rule, Code, Field, Message string
	// Retry says that the same write may pass in a moment.
	Retry bool
}

func (r *Refusal) Error() string { return r.Message }

// Finding puts the refusal as its rule would.
func (r *Refusal) Finding() *gavelv1.Finding {
	reason := metav1.StatusReasonForbidden
	if r.Retry {
		reason = metav1.StatusReasonTooManyRequests
	}
	return &gavelv1.Finding{Rule: r.Rule, Code: r.Code, Field: r.Field, Message: r.Message, Reason: string(reason), Actions: []gavelv1.Action{gavelv1.Action_ACTION_DENY}}
}

// Unavailable refuses a write whose effect could not be recorded.
func Unavailable(rule, doing string, cause error) *Refusal {
	return &Refusal{Rule: rule, Code: CodeUnavailable, Message: fmt.Sprintf("could not %s: %v", doing, cause), Retry: true}
}
