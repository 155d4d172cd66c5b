// Package admission_test sends real kubectl writes through a real API server, the adapter and the server.
package admission_test

import (
	"log"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

var (
	// Gavel's own CRDs are left out, since these modules must work without them.
	shared testcluster.Shared
	// cluster is set by useCluster. Its webhooks apply to every write, so its tests do not run in parallel.
	cluster *testcluster.Cluster
	traces  *collector
)

func TestMain(m *testing.M) {
	var err error
	if traces, err = startCollector(); err != nil {
		log.Fatal(err)
	}
	defer traces.stop()
	shared.Options.APIServerFlags = map[string]string{"tracing-config-file": traces.configFile}
	shared.Main(m)
}

func useCluster(t *testing.T) *testcluster.Cluster {
	t.Helper()
	cluster = shared.Get(t)
	return cluster
}

func kubectl(stdin string, args ...string) error {
	_, err := cluster.Kubectl(stdin, args...)
	return err
}

// awaitEnforcement needs a harness.ForbidRule on pods in the policy set.
func awaitEnforcement(t *testing.T) {
	t.Helper()
	harness.Await(t, func() error {
		return harness.FailsWith(harness.TryPod(cluster, "default", harness.Forbidden), "metadata.labels: ", "is forbidden")
	})
}
