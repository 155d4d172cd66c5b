package operations_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// reload changes the policy set, and the webhooks that it needs, and waits for every server to have it.
func reload(t *testing.T, gavel *harness.Installation, n int, replicas ...harness.Replica) {
	t.Helper()
	loads := make([]float64, len(replicas))
	for i, replica := range replicas {
		loads[i] = replica.Server.Metric("gavel_policy_reloads_total")
	}
	extra := harness.ForbidRule(fmt.Sprint("extra-", n), []string{"configmaps", "secrets"}[n%2], "mode: "+[]string{"enforce", "warn", "audit"}[n%3])
	harness.WriteFile(t, gavel.Policies, podRule+extra)
	for i, replica := range replicas {
		awaitMetric(t, replica.Server, loads[i]+1, "gavel_policy_reloads_total")
	}
}

func TestNoForbiddenPodGetsInThroughReloadsAndACrash(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	replica := gavel.StartReplica()
	awaitEnforcement(t)
	uid := registered(t).UID
	stop := keepChecking(t, func() error {
		if tryForbiddenPod() == nil {
			return errors.New("a forbidden pod was admitted")
		}
		return nil
	})
	for n := range 20 {
		reload(t, gavel, n, replica)
		if n == 10 {
			gavel.Remove(replica.Adapter)
			replica.Server.Kill()
			replica.Adapter.Kill()
			replica = gavel.StartReplica()
		}
	}
	awaitEnforcement(t)
	stop()
	if now := registered(t).UID; now != uid {
		t.Errorf("the configuration's UID went from %s to %s", uid, now)
	}
}

func registeredRoots(t *testing.T) ([]*x509.Certificate, error) {
	configuration, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "gavel", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return certutil.ParseCertsPEM(configuration.Webhooks[0].ClientConfig.CABundle)
}

// handshake opens a new connection, as the API server would with these roots.
func handshake(adapter *harness.Process, roots ...*x509.Certificate) error {
	pool := x509.NewCertPool()
	for _, root := range roots {
		pool.AddCert(root)
	}
	connection, err := tls.Dial("tcp", adapter.Address("webhook"), &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12})
	if err != nil {
		return err
	}
	return connection.Close()
}

// The CA is made to expire, long before its serving certificate, while the rest goes on.
func TestNoCallFailsThroughARollingRestartReloadsAndAnExpiringCA(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	start := func() harness.Replica { return gavel.StartReplica("--ca-lifetime", "45s") }
	replicas := []harness.Replica{start(), start(), start()}
	awaitEnforcement(t)
	roots, err := registeredRoots(t)
	harness.Must(t, err)
	firstCA := roots[0]

	var overlapped atomic.Bool
	stop := keepChecking(t,
		func() error { return harness.TryPod(cluster, "default") },
		func() error { return harness.TryPod(cluster, "default") },
		func() error { return harness.FailsWith(tryForbiddenPod(), denial) },
		func() error {
			time.Sleep(500 * time.Millisecond)
			roots, err := registeredRoots(t)
			overlapped.CompareAndSwap(false, len(roots) > 1 && time.Now().Before(firstCA.NotAfter))
			return err
		},
	)
	for i, old := range replicas {
		for n := range 34 {
			reload(t, gavel, 34*i+n, replicas...)
		}
		replicas[i] = start()
		old.Server.Signal(syscall.SIGTERM)
		old.Adapter.Signal(syscall.SIGTERM)
		harness.Await(t, func() error { return harness.FailsWith(old.Adapter.Ready(), "shutting down") })
		gavel.Remove(old.Adapter)
		if adapter, server := old.Adapter.Wait(), old.Server.Wait(); adapter != 0 || server != 0 {
			t.Errorf("exit codes: %d and %d", adapter, server)
		}
	}

	time.Sleep(time.Until(firstCA.NotAfter.Add(time.Second)))
	roots, err = registeredRoots(t)
	for _, replica := range replicas {
		harness.Must(t, err, handshake(replica.Adapter, roots...))
	}
	awaitStatus(t, 0, "healthy")
	stop()
	if !overlapped.Load() {
		t.Error("the two CAs were never trusted together")
	}
}

func TestCallsAreAnsweredFromReadinessUntilWellAfterSIGTERM(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	replica := gavel.StartReplica()
	address := replica.Adapter.Address("webhook")
	review := []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u1",
		"object":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","namespace":"default"}}}}`)
	call := func() error {
		got, err := harness.Review(address, "/validate", review)
		if err == nil && !got.Allowed {
			err = errors.New(got.Result.Message)
		}
		return err
	}
	harness.Must(t, call())
	stop := keepChecking(t, call)
	replica.Server.Signal(syscall.SIGTERM)
	replica.Adapter.Signal(syscall.SIGTERM)
	until := time.After(3 * time.Second)
	for _, process := range []*harness.Process{replica.Adapter, replica.Server} {
		harness.Await(t, func() error { return harness.FailsWith(process.Ready(), "shutting down") })
	}
	harness.Must(t, call())
	<-until
	stop()
	if code := replica.Adapter.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestNoCallGoesToAReplicaWhoseServerHasDied(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	doomed := gavel.StartReplica()
	awaitEnforcement(t)
	// These leave the API server with several pooled connections, all to the one replica.
	var writers sync.WaitGroup
	for range 12 {
		writers.Go(func() { _ = tryForbiddenPod() })
	}
	writers.Wait()
	gavel.StartReplica()
	gavel.Remove(doomed.Adapter)
	doomed.Server.Kill()
	harness.Await(t, func() error {
		if open := gavel.Connections(doomed.Adapter); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
	for range 12 {
		harness.Must(t, harness.TryPod(cluster, "default"))
	}
}
