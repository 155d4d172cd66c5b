package health

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const (
	pollInterval = 250 * time.Millisecond
	// roleTime is how long a read may be forbidden before that counts as a mistake, and not as a rollout.
	roleTime = 20 * time.Second
)

// Expect adds a problem for each replica that still answers, and has other policies than those with the digest.
// An empty digest accepts any.
func (s *Status) Expect(policyDigest string, now time.Time) {
	for _, replica := range s.Replicas {
		switch {
		case policyDigest == "" || !replica.AliveAt(now) || replica.PolicyDigest == policyDigest:
		case replica.PolicyDigest == "" && replica.LoadError == "" && replica.Revision != "":
			s.complain("%s: its release, %s, does not report which policies it has", replica.Name, replica.Version)
		default:
			s.complain("%s: it has other policies than those given with -p", replica.Name)
		}
	}
}

// Wait reads the status until it has been free of problems for installation.SettleTime, waiting cannot help, or ctx ends.
// It returns the last one that it read. read must have diagnosed it, and expected the digest.
func Wait(ctx context.Context, policyDigest string, now func() time.Time, read func(context.Context) (*Status, error)) (*Status, error) {
	waiter := waiter{policyDigest: policyDigest}
	var last *Status
	var lastErr error
	for {
		status, err := read(ctx)
		switch {
		case ctx.Err() != nil:
			if last == nil {
				return nil, cmp.Or(lastErr, ctx.Err())
			}
			last.complain("the time to wait is over")
			return last, nil
		case isRefusal(err):
			return nil, err
		case err != nil:
			// The API server may be restarting.
			last, lastErr, waiter.healthySince = nil, err, time.Time{}
		case waiter.isDone(status, now()):
			return status, nil
		default:
			last = status
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// waiter remembers since when each outcome has held. A zero time means that it does not.
type waiter struct {
	policyDigest                 string
	healthySince, forbiddenSince time.Time
}

func (w *waiter) isDone(status *Status, now time.Time) bool {
	// Trouble with other policies may end when these arrive.
	someReplica := func(has func(installation.Replica) bool) bool {
		return slices.ContainsFunc(status.Replicas, func(replica installation.Replica) bool {
			return replica.AliveAt(now) && !replica.Draining && (w.policyDigest == "" || replica.PolicyDigest == w.policyDigest) && has(replica)
		})
	}
	quotasAre := func(state installation.QuotaState) bool {
		return someReplica(func(replica installation.Replica) bool { return replica.Quotas == state })
	}
	if quotasAre(installation.QuotasCharged) && !quotasAre(installation.QuotasCounted) {
		status.complain("the quotas have not been recounted under these policies yet")
	}
	isRefused := w.policyDigest != "" && someReplica(func(replica installation.Replica) bool { return replica.LoadError != "" })
	isHealthy := holdsFor(&w.healthySince, len(status.Problems) == 0, now) >= installation.SettleTime
	return holdsFor(&w.forbiddenSince, someReplica(lacksPermission), now) >= roleTime || isHealthy || isRefused || status.Breakglass.ActiveAt(now)
}

func lacksPermission(replica installation.Replica) bool {
	return slices.ContainsFunc(slices.Concat(replica.ReadErrors, replica.LedgerErrors), func(text string) bool { return strings.Contains(text, "forbidden") }) ||
		slices.ContainsFunc(replica.Caches, func(cache installation.CacheReport) bool { return strings.HasPrefix(cache.Error, "forbidden") })
}

func holdsFor(since *time.Time, holds bool, now time.Time) time.Duration {
	if !holds {
		*since = time.Time{}
		return 0
	}
	if since.IsZero() {
		*since = now
	}
	return now.Sub(*since)
}
