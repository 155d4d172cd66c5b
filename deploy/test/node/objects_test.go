//go:build node

package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func TestOneValueTurnsPolicyObjectsOn(t *testing.T) {
	c := prepare(t, "current.tar")
	flow := startTraffic(t, c)
	policies := policyFile(t, "base")
	const rule = `---
{apiVersion: gavel.dev/v1, kind: NamespacedRule, metadata: {name: no-services, namespace: ` + writesNamespace + `}, spec: {module: cel,
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE]}]},
  settings: {lookups: [{name: ca, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'kube-root-ca.crt'"}], validations: [{expression: lookups.ca == null}]}}}`
	expectDenial := func(t *testing.T) {
		_, err := try(nil, "kubectl", "create", "service", "externalname", "a", "--external-name=example.com", "--dry-run=server", "-n", writesNamespace)
		harness.Must(t, harness.FailsWith(err, writesNamespace+"/no-services", "lookups.ca == null"))
	}

	flow.step(t, "install", never, func(t *testing.T) {
		current.install(t, policies)
		flow.awaitPolicies(t, policies)
	})
	flow.step(t, "turn them on", never, func(t *testing.T) {
		run(t, "kubectl", "apply", "-f", current.chart+"/crds")
		_, err := current.upgrade(t, policies, "--set", "policyObjects.enabled=true", "--wait")
		harness.Must(t, err)
		c.awaitReplicas(t)
	})
	t.Cleanup(func() { run(t, "kubectl", "delete", "gavel-policies", "--all", "-A") })
	flow.step(t, "apply a team's rule", never, func(t *testing.T) {
		_, err := try(strings.NewReader(rule), "kubectl", "apply", "-f", "-")
		harness.Must(t, err)
		run(t, "kubectl", "wait", "--for=condition=Ready", "namespacedrule/no-services", "-n", writesNamespace, "--timeout", harness.Timeout.String())
		expectDenial(t)
	})
	flow.step(t, "lose every pod", throughout, func(t *testing.T) {
		c.lose(t, c.awaitReplicas(t)...)
		c.awaitReplicas(t)
		time.Sleep(failoverTime)
	})
	flow.step(t, "the rule still holds", never, expectDenial)
	flow.step(t, "uninstall", never, flow.uninstall)
}
