package ledger

import (
	"context"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/claims"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
)

const (
	// Two leaders at once are harmless, so the lease can be short.
	leaseDuration = 8 * time.Second
	leaseRenewal  = 6 * time.Second
	leaseRetry    = time.Second
)

// runElection runs the controllers whenever this replica holds the lease, until ctx ends.
func (l *Ledger) runElection(ctx context.Context, tasks effects.Tasks) {
	host, _ := os.Hostname() // The nonce is what tells replicas apart.
	leaseName := l.options.Installation + "-ledger"
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: l.options.Namespace, Name: leaseName},
		Client:     l.leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + effects.NewNonce()},
	}
	for {
		term, resign := context.WithCancel(ctx)
		leaderelection.RunOrDie(term, leaderelection.LeaderElectionConfig{
			Lock: lock, Name: leaseName, ReleaseOnCancel: true,
			LeaseDuration: leaseDuration, RenewDeadline: leaseRenewal, RetryPeriod: leaseRetry,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) { l.runControllers(ctx, tasks, resign) },
				OnStoppedLeading: func() {},
			},
		})
		resign()
		// The pause lets another replica have the lease.
		if !trigger.Sleep(ctx, 3*leaseRetry) {
			return
		}
	}
}

func (l *Ledger) runControllers(ctx context.Context, tasks effects.Tasks, resign func()) {
	l.leader.Inc()
	defer l.leader.Dec()
	l.options.Logger.Info("this replica now recounts quotas and releases claims")
	failed := func(doing string, name zap.Field, err error) {
		if ctx.Err() != nil {
			return
		}
		l.options.Logger.Warn(doing+" failed, and will be tried again", name, zap.Error(err))
		if effects.ServerIsDown(err) {
			resign()
		}
	}
	var work sync.WaitGroup
	work.Go(func() { claims.NewController(l.claimer, failed).Run(ctx) })
	if tasks.Quotas {
		work.Go(func() {
			defer l.counted.Store(nil)
			quota.NewController(l.env, l.quotas, l.quotaMetrics, l.options.RecountInterval, failed).Run(ctx, func(revision string) { l.counted.Store(&revision) })
		})
	}
	work.Wait()
}
