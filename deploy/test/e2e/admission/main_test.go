// Package admission_test sends real kubectl writes through a real API server, the adapter and the server.
package admission_test

import (
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

var cluster *testcluster.Cluster

// Gavel's own CRDs are left out, since these modules must work without them.
func TestMain(m *testing.M) {
	harness.Main(m, &cluster, testcluster.Options{})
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
