package testcluster

import (
	"os"
	"strings"
	"testing"
)

func TestStartFailsWithoutAssets(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", "")
	if _, err := Start(Options{}); err == nil || !strings.Contains(err.Error(), "KUBEBUILDER_ASSETS") {
		t.Errorf("got %v", err)
	}
}

func TestCluster(t *testing.T) {
	cluster := New(t, Options{Controllers: []string{NamespaceController, GarbageCollector}})
	kubectl := func(args ...string) string {
		t.Helper()
		output, err := cluster.Kubectl("", args...)
		if err != nil {
			t.Fatal(err)
		}
		return output
	}
	if err := cluster.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: doomed}}"); err != nil {
		t.Fatal(err)
	}
	kubectl("delete", "namespace", "doomed") // This returns only once the controller has emptied it.

	account, err := cluster.ServiceAccountKubeconfig("default", "reader")
	if err != nil {
		t.Fatal(err)
	}
	if err := cluster.RestartAPIServer(); err != nil {
		t.Fatal(err)
	}
	if who := kubectl("--kubeconfig="+account, "auth", "whoami"); !strings.Contains(who, "system:serviceaccount:default:reader") {
		t.Errorf("after a restart, the account is %s", who)
	}

	if err := cluster.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(cluster.Dir); err == nil || cluster.get("/readyz") == nil {
		t.Error("the cluster outlives Stop")
	}
}
