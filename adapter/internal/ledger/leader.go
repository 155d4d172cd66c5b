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
)

const (
	leaseName = "gavel-ledger"
	// Two leaders at once are harmless, so the lease can be short.
	leaseDuration = 8 * time.Second
	leaseRenewal  = 6 * time.Second
	leaseRetry    = time.Second
)

// campaign does the duties whenever this replica holds the lease, until ctx ends.
func (l *Ledger) campaign(ctx context.Context, duties duties) {
	host, _ := os.Hostname() // The nonce is what tells replicas apart.
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: l.options.Namespace, Name: leaseName},
		Client:     l.api.leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + newNonce()},
	}
	for {
		term, resign := context.WithCancel(ctx)
		leaderelection.RunOrDie(term, leaderelection.LeaderElectionConfig{
			Lock: lock, Name: leaseName, ReleaseOnCancel: true,
			LeaseDuration: leaseDuration, RenewDeadline: leaseRenewal, RetryPeriod: leaseRetry,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) { l.lead(ctx, duties, resign) },
				OnStoppedLeading: func() {},
			},
		})
		resign()
		// The pause lets another replica have the lease.
		if !sleep(ctx, 3*leaseRetry) {
			return
		}
	}
}

func (l *Ledger) lead(ctx context.Context, duties duties, resign func()) {
	l.metrics.leader.Inc()
	defer l.metrics.leader.Dec()
	l.options.Logger.Info("this replica now recounts quotas and releases claims")
	failed := func(doing string, name zap.Field, err error) {
		if ctx.Err() != nil {
			return
		}
		l.options.Logger.Warn(doing+" failed, and will be tried again", name, zap.Error(err))
		if serverIsDown(err) {
			resign()
		}
	}
	var work sync.WaitGroup
	work.Go(func() { newSweeper(l, failed).run(ctx) })
	if duties.quotas {
		work.Go(func() { newScheduler(l, failed).run(ctx) })
	}
	work.Wait()
}

// reportFailure is told of background work that failed.
type reportFailure func(doing string, name zap.Field, err error)
