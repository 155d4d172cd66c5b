// Package operations_test puts registered replicas through outages, rollouts and certificate changes.
package operations_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

var (
	shared = testcluster.Shared{Options: testcluster.Options{Controllers: []string{testcluster.NamespaceController, testcluster.GarbageCollector}}}
	// cluster is set by useCluster. Its webhooks apply to every write, so its tests do not run in parallel.
	cluster *testcluster.Cluster
)

func TestMain(m *testing.M) { shared.Main(m) }

func useCluster(t *testing.T) *testcluster.Cluster {
	t.Helper()
	cluster = shared.Get(t)
	return cluster
}

var podRule = harness.ForbidRule("pods", "pods")

// What the API server says of a denial by podRule, and of a call that failed.
const (
	denial     = "pods: "
	failedCall = "failed calling webhook"
)

func tryForbiddenPod() error { return harness.TryPod(cluster, "default", harness.Forbidden) }

func awaitEnforcement(t *testing.T) {
	t.Helper()
	harness.Await(t, func() error { return harness.FailsWith(tryForbiddenPod(), denial) })
}

func registered(t *testing.T) *registrationv1.ValidatingWebhookConfiguration {
	t.Helper()
	configuration, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "gavel", metav1.GetOptions{})
	harness.Must(t, err)
	return configuration
}

func run(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Run(t, append(args, "--kubeconfig", cluster.Kubeconfig)...)
}

func wantStatus(t *testing.T, exitCode int, text string) error {
	t.Helper()
	if status := run(t, "status"); status.ExitCode != exitCode || !strings.Contains(status.Stdout, text) {
		return errors.New(status.Stdout + status.Stderr)
	}
	return nil
}

func awaitStatus(t *testing.T, exitCode int, text string) {
	t.Helper()
	harness.Await(t, func() error { return wantStatus(t, exitCode, text) })
}

func awaitMetric(t *testing.T, process *harness.Process, want float64, name string, labels ...string) {
	t.Helper()
	harness.Await(t, func() error {
		if got := process.Metric(name, labels...); got != want {
			return fmt.Errorf("%s is %v, not %v", name, got, want)
		}
		return nil
	})
}

// awaitRenewals waits until every replica has reported twice more, and so has looked at the configurations in between.
func awaitRenewals(t *testing.T) {
	t.Helper()
	for range 2 {
		since := time.Now()
		harness.Await(t, func() error {
			leases, err := cluster.Client.CoordinationV1().Leases(harness.Namespace).List(t.Context(), metav1.ListOptions{})
			harness.Must(t, err)
			for _, lease := range leases.Items {
				if lease.Spec.RenewTime.Time.Before(since) {
					return fmt.Errorf("%s has not reported", lease.Name)
				}
			}
			return nil
		})
	}
}

// keepChecking runs each check in a loop of its own until stop is called, and fails the test on any error.
func keepChecking(t *testing.T, checks ...func() error) (stop func()) {
	t.Helper()
	var (
		loops   sync.WaitGroup
		stopped atomic.Bool
		calls   atomic.Int64
	)
	for _, check := range checks {
		loops.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); !stopped.Load(); <-pace {
				calls.Add(1)
				if err := check(); err != nil {
					t.Errorf("at %s: %v", time.Now().UTC().Format(time.StampMilli), err)
					return
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		loops.Wait()
		t.Logf("%d calls", calls.Load())
	})
	t.Cleanup(stop)
	return stop
}
