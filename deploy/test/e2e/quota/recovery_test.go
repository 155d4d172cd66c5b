package quota_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// TestRecovery keeps the default recount interval, so events alone must set recounts off.
func TestRecovery(t *testing.T) {
	d := startDeployment(t, policies, 2, "--reservation-expiry", "4s")
	startOtherWebhook(t)

	t.Run("a short expiry is called unsafe", func(t *testing.T) {
		if log := d.replicas[0].Adapter.Log(); !strings.Contains(log, "the reservation expiry is unsafe") {
			t.Errorf("no warning in:\n%s", log)
		}
	})
	t.Run("what refused writes took comes back, though the leader dies", func(t *testing.T) {
		m := newTeam(t, 2)
		m.limit(t, "pods: 5")
		leader := d.leader(t)
		for _, err := range concurrently(6, func(i int) error {
			if i == 5 {
				return createIngress(m.namespace(0), refusedPrefix, m.name)
			}
			return createPod(m.namespace(i), newPod(fmt.Sprint(refusedPrefix, i)))
		}) {
			must(t, wantDenial(err, "other.example.com"))
		}
		d.kill(leader)
		eventually(t, func() error {
			return wantDenial(m.withoutRetries(t).createPod(0), "used: pods=5, limited: pods=5 (used includes pods=5 reserved for recent writes)")
		})
		awaitLedger(t, m.name, "pods", 0, 0)
		awaitClaim(t, m.name, "")
		must(t, errors.Join(concurrently(5, m.createPod)...))
		must(t, createIngress(m.namespace(1), "second", m.name))
	})
	t.Run("usage is freed on events", testUsageIsFreed)
	t.Run("a new namespace is counted at once", func(t *testing.T) {
		m := newTeam(t, 1)
		m.limit(t, "pods: 1")
		must(t, createPod(m.addNamespace(t), newPod("early")))
		must(t, wantDenial(m.createPod(0), "exceeded quota"))
	})
	t.Run("another installation in the namespace has its own leader, and leaves the claims alone", func(t *testing.T) {
		m := newTeam(t, 1)
		must(t, createIngress(m.namespace(0), "first", m.name))
		awaitClaim(t, m.name, "first")
		server := harness.Serve(t, "-p", harness.Policies(t, uniqueRule("")))
		other := harness.Adapter(t, server, "--kubeconfig", d.Kubeconfig, "--name", "other", "--reservation-expiry", "1s").WaitReady()
		eventually(t, func() error {
			if other.Metric("gavel_ledger_leader") == 0 {
				return errors.New("the other installation has no leader")
			}
			return nil
		})
		// This takes longer than the other's expiry.
		must(t, wantDenial(createIngress(m.namespace(0), refusedPrefix, m.name+"-lost"), "other.example.com"))
		awaitClaim(t, m.name+"-lost", "")
		awaitClaim(t, m.name, "first")
	})
	t.Run("a leader whose server is frozen resigns", func(t *testing.T) {
		d.addReplica()
		m := newTeam(t, 1)
		must(t, m.createPod(0))
		leader := d.leader(t)
		d.Remove(leader.Adapter)
		leader.Server.Signal(syscall.SIGSTOP)
		m.limit(t, "pods: 2")
		if log := leader.Adapter.Log(); !strings.Contains(log, "the server does not answer") {
			t.Errorf("the leader did not notice:\n%s", log)
		}
		d.kill(leader)
	})
	t.Run("a namespace deleted while nobody recounts is freed by the next recount", func(t *testing.T) {
		m := newTeam(t, 2)
		m.limit(t, "pods: 3")
		must(t, errors.Join(concurrently(3, func(i int) error { return createPod(m.namespace(0), newPod(podName(i))) })...))
		awaitLedger(t, m.name, "pods", 3, 0)
		for _, replica := range slices.Clone(d.replicas) {
			d.remove(replica, (*harness.Process).Stop)
		}
		namespaces := cluster.Client.CoreV1().Namespaces()
		must(t, namespaces.Delete(ctx, m.namespace(0), metav1.DeleteOptions{}))
		eventually(t, func() error {
			if _, err := namespaces.Get(ctx, m.namespace(0), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("the namespace is still there"), err)
			}
			return nil
		})
		awaitLedger(t, m.name, "pods", 3, 0)

		d.addReplica()
		awaitLedger(t, m.name, "pods", 0, 0)
		if listed := getQuota(t, m.name).Status.Namespaces; len(listed) != 1 || listed[0].Namespace != m.namespace(1) {
			t.Errorf("the quota lists %v", listed)
		}
		eventually(t, func() error { return m.createPod(1) })
	})
}
