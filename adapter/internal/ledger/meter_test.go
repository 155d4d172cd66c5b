package ledger

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// troubledMeter is a podMeter that takes its time, and at which one rule fails.
type troubledMeter struct {
	failing              string
	toDecide, toDescribe time.Duration
}

func after(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m troubledMeter) Describe(ctx context.Context, _ *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return description, after(ctx, m.toDescribe)
}

func (m troubledMeter) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if err := after(ctx, m.toDecide); err != nil {
		return nil, err
	}
	response, err := podMeter{}.Decide(ctx, request)
	if m.failing != "" {
		response.GetDecision().Findings = []*gavelv1.Finding{{Rule: m.failing, Failed: true}}
	}
	if m.failing == "rule" {
		response.GetDecision().Charges = nil
	}
	return response, err
}

func TestWhatFailsACount(t *testing.T) {
	for name, c := range map[string]struct {
		server  troubledMeter
		failure string
		resigns bool
	}{
		"another rule's failure": {server: troubledMeter{failing: "hosts"}},
		"the quota rule's":       {server: troubledMeter{failing: "rule"}, failure: "rule rule could not measure"},
		"a slow rule":            {server: troubledMeter{toDecide: 15 * time.Second}},
		"a frozen server":        {server: troubledMeter{toDecide: time.Hour, toDescribe: time.Hour}, failure: "does not answer", resigns: true},
	} {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(t *testing.T, w *world, r *replica) {
				w.do(func() { w.store(newPod("left", "web", 3)) })
				r.server.Decider = c.server
				began := time.Now()
				err := r.recounter.Recount(t.Context(), r.plan.Load(), r.quotas.cached())["a"]
				if _, used, _ := w.balance("a"); c.failure == "" && (err != nil || used != 3) {
					t.Errorf("%d is used: %v", used, err)
				}
				if c.failure != "" && (err == nil || !strings.Contains(err.Error(), c.failure) || time.Since(began) > 10*time.Second) {
					t.Errorf("got %v after %s", err, time.Since(began))
				}
				if effects.ServerIsDown(err) != c.resigns {
					t.Errorf("want resigning to be %v for %v", c.resigns, err)
				}
			})
		})
	}
}

func TestAnObjectThatCouldNotBeMeasuredIsMeasuredAgain(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		working := r.server.Decider
		r.server.Decider = troubledMeter{failing: "rule"}
		changes := quota.NewChanges()
		changes.Modified[w.stored(newPod("left", "web", 3)).key()] = time.Now().Add(-time.Minute)
		wantAfterCounting(t, w, r, changes, quota.RecountNow, 0, 0)
		r.server.Decider = working
		r.recount(t.Context())
		if _, used, _ := w.balance("a"); used != 3 {
			t.Errorf("%d is used, want 3", used)
		}
	})
}
