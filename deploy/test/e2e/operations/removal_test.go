package operations_test

import (
	"errors"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// installIn is harness.Install for a namespace that the test may delete.
func installIn(t *testing.T, namespace, policies string) *harness.Installation {
	t.Helper()
	gavel := harness.Install(t, useCluster(t), policies)
	harness.Must(t, kubectl("", "create", "namespace", namespace))
	config, err := clientcmd.LoadFromFile(gavel.Kubeconfig)
	harness.Must(t, err)
	config.Contexts[config.CurrentContext].Namespace = namespace
	harness.Must(t, clientcmd.WriteToFile(*config, gavel.Kubeconfig))
	return gavel
}

func awaitNoConfigurations(t *testing.T) {
	t.Helper()
	harness.Await(t, func() error {
		left, err := cluster.Kubectl("", "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o", "name")
		if err == nil && left != "" {
			err = errors.New(left)
		}
		return err
	})
	harness.Await(t, tryForbiddenPod)
}

func TestDeletingTheNamespaceWithGavelDownRemovesTheConfigurations(t *testing.T) {
	adapter := installIn(t, "abandoned", everythingRule).StartReplica().Adapter
	adapter.Kill()
	harness.Await(t, func() error { return harness.FailsWith(tryForbiddenPod(), failedCall) })
	harness.Must(t, kubectl("", "delete", "namespace", "abandoned", "--wait=false"))
	awaitNoConfigurations(t)
}

func TestANamespaceThatIsStuckInDeletionLeavesNoConfigurations(t *testing.T) {
	adapter := installIn(t, "stuck", podRule).StartReplica("--drain", "2m").Adapter
	awaitEnforcement(t)
	harness.Must(t,
		cluster.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: stuck, finalizers: [example.com/hold]}}"),
		kubectl("", "delete", "namespace", "stuck", "--wait=false"))
	adapter.Signal(syscall.SIGTERM)
	awaitNoConfigurations(t)
}

func TestASuspensionOutlastsTheReturnOfADeletedConfiguration(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	first := gavel.StartReplica()
	gavel.Remove(first.Adapter)
	first.Adapter.Stop()
	harness.Must(t, kubectl("", "delete", "validatingwebhookconfiguration", "gavel"))
	if result := run(t, "breakglass", "--for", "30m", "--reason", "outage"); result.ExitCode != 0 {
		t.Fatalf("%+v", result)
	}
	harness.Must(t, kubectl("", "delete", "events", "--all", "-n", harness.Namespace)) // Another test counts them.

	awaitMetric(t, gavel.StartAdapter(first.Server), 1, "gavel_breakglass_active")
	awaitStatus(t, 1, "outage")
	harness.Must(t, tryForbiddenPod())
}

func TestANamespaceThatBreaksARuleCanBeDeleted(t *testing.T) {
	harness.Must(t, useCluster(t).Apply("{apiVersion: v1, kind: Namespace, metadata: {name: unowned}}"))
	harness.Install(t, cluster, `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: owned}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [CREATE, UPDATE]}]
  settings:
    validations: [{expression: "object.metadata.?labels.owner.hasValue()", message: needs an owner}]
`).StartReplica()
	harness.Await(t, func() error {
		return harness.FailsWith(kubectl("", "create", "namespace", "other", "--dry-run=server"), "needs an owner")
	})
	harness.Must(t, kubectl("", "delete", "namespace", "unowned", "--wait=false"))
	harness.Await(t, func() error { return harness.FailsWith(kubectl("", "get", "namespace", "unowned"), "not found") })
}
