package admission_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func awaitProblem(t *testing.T, text string) {
	t.Helper()
	harness.Await(t, func() error {
		if status := harness.Run(t, "status", "--kubeconfig", cluster.Kubeconfig); status.ExitCode != 1 || !strings.Contains(status.Stdout, text) {
			return errors.New(status.Stdout + status.Stderr)
		}
		return nil
	})
}

func TestAServerThatRestartsWithNoPoliciesAllowsNothing(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), harness.ForbidRule("pods", "pods"))
	socket := "unix://" + filepath.Join(cluster.Dir, "grpc.sock")
	server := harness.Serve(t, "-p", gavel.Policies, "--listen", socket)
	adapter := gavel.StartAdapter(server)
	awaitEnforcement(t)

	server.Kill()
	if empty := harness.Run(t, "serve", "-p", t.TempDir(), "--listen", socket); empty.ExitCode != 2 {
		t.Errorf("with no policies: %+v", empty)
	}
	harness.Await(t, func() error { return harness.FailsWith(adapter.Ready(), "the server does not answer") })
	harness.Must(t, harness.FailsWith(harness.TryPod(cluster, "default"), "failed calling webhook", "Gavel could not judge"))

	harness.Serve(t, "-p", gavel.Policies, "--listen", socket)
	adapter.WaitReady()
	awaitEnforcement(t)
	harness.Must(t, harness.TryPod(cluster, "default"))
}

func TestABrokenFileLeavesTheLastGoodSetServing(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), harness.ForbidRule("pods", "pods"))
	folder := filepath.Dir(gavel.Policies)
	adapter := gavel.StartAdapter(harness.Serve(t, "-p", folder))
	awaitEnforcement(t)

	harness.WriteFile(t, filepath.Join(folder, "broken.yaml"), strings.Replace(harness.ForbidRule("broken", "secrets"), "hasValue()", "hasValue(", 1))
	awaitProblem(t, "broken.yaml")
	harness.Must(t, adapter.Ready(), harness.TryPod(cluster, "default"), harness.FailsWith(harness.TryPod(cluster, "default", harness.Forbidden), "pods: "))
	if fresh := harness.Run(t, "serve", "-p", folder, "--listen", harness.AnyPort); fresh.ExitCode != 2 || !strings.Contains(fresh.Stderr, "broken.yaml") {
		t.Errorf("a new server: %+v", fresh)
	}
}
