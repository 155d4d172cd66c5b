package operations_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

const everythingRule = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: everything}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]
  settings:
    validations: [{expression: "false", message: nothing may change}]
`

func kubectl(stdin string, args ...string) error {
	_, err := cluster.Kubectl(stdin, args...)
	return err
}

func TestARuleOnEverythingWithAllReplicasDownLocksNobodyOut(t *testing.T) {
	replica := harness.Install(t, useCluster(t), everythingRule).StartReplica()
	harness.Await(t, func() error { return harness.FailsWith(harness.TryPod(cluster, "default"), "nothing may change") })
	replica.Adapter.Kill()

	lease := "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: first}}"
	harness.Must(t,
		cluster.Apply(lease), cluster.Apply(strings.Replace(lease, "first", "second", 1)),
		harness.TryPod(cluster, harness.Namespace), harness.TryPod(cluster, "kube-system"),
		kubectl("", "auth", "whoami"), kubectl("", "auth", "can-i", "create", "pods"),
		harness.FailsWith(harness.TryPod(cluster, "default"), failedCall),
		harness.FailsWith(kubectl("", "create", "clusterrole", "reader", "--verb=get", "--resource=pods"), failedCall),
	)
}

func TestOnlyRequestsThatAnEnforcingRuleMatchesNeedGavel(t *testing.T) {
	harness.Must(t, useCluster(t).Apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {stage: production}}}"))
	replica := harness.Install(t, useCluster(t),
		podRule+"    namespaceSelector: {matchLabels: {stage: production}}\n    objectSelector: {matchLabels: {guarded: 'true'}}\n"+
			harness.ForbidRule("advice", "'*'", "mode: warn")).StartReplica()
	guarded := func() error { return harness.TryPod(cluster, "shop", "guarded") }
	others := []func() error{
		func() error { return harness.TryPod(cluster, "shop") },
		func() error { return harness.TryPod(cluster, "default", "guarded") },
		func() error { return harness.TryConfigMap(cluster, "shop", "guarded") },
		func() error { return kubectl("", "create", "namespace", "new", "--dry-run=server") },
		func() error {
			return kubectl("{apiVersion: v1, kind: Node, metadata: {name: new}}", "create", "--dry-run=server", "-f", "-")
		},
	}
	harness.Await(t, func() error {
		return harness.FailsWith(harness.TryPod(cluster, "shop", "guarded", harness.Forbidden), denial)
	})

	for i, write := range append(others, guarded) {
		before := replica.Adapter.Metric("gavel_adapter_reviews_total")
		harness.Must(t, write())
		if calls := replica.Adapter.Metric("gavel_adapter_reviews_total") - before; calls != 1 {
			t.Errorf("write %d was judged %v times", i+1, calls)
		}
	}
	replica.Adapter.Kill()
	for _, write := range others {
		harness.Must(t, write())
	}
	harness.Must(t, harness.FailsWith(guarded(), failedCall))
}

func TestBreakglassWorksWithGavelDownAndOutlastsARestart(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	first := gavel.StartReplica()
	awaitEnforcement(t)
	awaitStatus(t, 0, "healthy")
	gavel.Remove(first.Adapter)
	first.Adapter.Stop()
	awaitStatus(t, 1, "no replica is running")
	harness.Await(t, func() error { return harness.FailsWith(tryForbiddenPod(), failedCall) })

	breakglass := func(args ...string) {
		t.Helper()
		if result := run(t, append([]string{"breakglass"}, args...)...); result.ExitCode != 0 || result.Stderr != "" {
			t.Fatalf("%+v", result)
		}
	}
	before := registered(t).ResourceVersion
	if result := run(t, "breakglass", "--for", "30m", "--reason", "hotfix", "-n", "shop"); result.ExitCode != 2 ||
		!strings.Contains(result.Stderr, "whole cluster") || registered(t).ResourceVersion != before {
		t.Errorf("with another namespace: %+v", result)
	}
	breakglass("--for", "30m", "--reason", "hotfix", "-n", harness.Namespace)
	harness.Await(t, tryForbiddenPod)

	// The new replica needs other webhooks, which must be suspended too.
	harness.WriteFile(t, gavel.Policies, podRule+harness.ForbidRule("advice", "configmaps", "mode: warn"))
	stop := keepChecking(t, tryForbiddenPod)
	second := gavel.StartReplica()
	awaitMetric(t, second.Adapter, 1, "gavel_breakglass_active")
	awaitStatus(t, 1, "hotfix")
	harness.Must(t, harness.TryConfigMap(cluster, "default"))
	stop()
	if calls := second.Adapter.Metric("gavel_adapter_reviews_total"); calls != 0 {
		t.Errorf("Gavel was called %v times", calls)
	}

	breakglass("--end")
	awaitEnforcement(t)
	breakglass("--for", "2s", "--reason", "briefly")
	awaitStatus(t, 0, "healthy")
	awaitEnforcement(t)
	awaitMetric(t, second.Adapter, 0, "gavel_breakglass_active")
	harness.Await(t, func() error {
		events, err := cluster.Kubectl("", "get", "events", "-n", harness.Namespace)
		if err == nil && (strings.Count(events, "BreakglassStarted") != 2 || strings.Count(events, "BreakglassEnded") != 2 || !strings.Contains(events, "hotfix")) {
			err = errors.New(events)
		}
		return err
	})
}

func TestALargeWriteThatOnlyAnAuditRuleMatchesGetsPastAHungServer(t *testing.T) {
	replica := harness.Install(t, useCluster(t), harness.ForbidRule("advice", "configmaps", "mode: audit")).StartReplica("--register-timeout", "2s")
	harness.Await(t, func() error {
		if err := harness.TryConfigMap(cluster, "default"); err != nil || replica.Adapter.Metric("gavel_adapter_reviews_total") > 0 {
			return err
		}
		return errors.New("the adapter is not called yet")
	})
	replica.Server.Signal(syscall.SIGSTOP)
	large := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"large"},"data":{"a":"` + strings.Repeat("x", 300_000) + `"}}`
	harness.Must(t, kubectl(large, "create", "--dry-run=server", "-f", "-"))
}
