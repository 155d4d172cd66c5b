//go:build node

package node_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// failoverTime is the bound that docs/operations.md states for the loss of one replica.
const failoverTime = 5 * time.Second

func TestInstallChangeLoseAndUninstall(t *testing.T) {
	c := prepare(t, "current.tar")
	flow := startTraffic(t, c)
	small, large := policyFile(t, "base", "time-zone"), policyFile(t, "base", "time-zone", "reading")
	broken := policyFile(t, "base", "broken")

	flow.step(t, "first install", never, func(t *testing.T) {
		current.install(t, small)
		flow.awaitPolicies(t, small)
		c.awaitReplicas(t)
	})
	flow.step(t, "add rules that read the cluster", never, func(t *testing.T) {
		flow.changePolicies(t, large)
		flow.expectSecrets(t, true)
	})
	flow.step(t, "remove them", never, func(t *testing.T) {
		flow.changePolicies(t, small)
		flow.expectSecrets(t, false)
	})
	for _, policies := range []string{large, small} {
		flow.step(t, "roll back", never, func(t *testing.T) {
			run(t, helm("rollback")...)
			flow.awaitPolicies(t, policies)
			flow.expectSecrets(t, policies == large)
		})
	}
	flow.step(t, "many writers at once", never, func(t *testing.T) {
		flow.changePolicies(t, large)
		var writers sync.WaitGroup
		for range 150 {
			writers.Go(func() {
				for range 4 {
					flow.writeGood()
				}
			})
		}
		writers.Wait()
	})
	flow.step(t, "a broken set fails the upgrade", never, func(t *testing.T) {
		_, err := current.upgrade(t, broken, "--wait")
		harness.Must(t, harness.FailsWith(err, "UPGRADE FAILED", "spec.setings: unknown field"))
		flow.awaitPolicies(t, large)
	})
	flow.step(t, "a rollout", never, func(t *testing.T) {
		run(t, "kubectl", "rollout", "restart", "deployment", release, "-n", releaseNamespace)
		run(t, "kubectl", "rollout", "status", "deployment", release, "-n", releaseNamespace, "--timeout", harness.Timeout.String())
		c.awaitReplicas(t)
	})
	for i, container := range []string{"server", "adapter"} {
		pod := c.awaitReplicas(t)[i]
		flow.step(t, "lose one "+container, failoverTime, func(t *testing.T) {
			c.kill(t, pod, container)
			c.awaitRestart(t, pod)
			c.awaitReplicas(t)
			flow.awaitPolicies(t, large)
		})
	}
	flow.step(t, "lose one pod", failoverTime, func(t *testing.T) {
		c.lose(t, c.awaitReplicas(t)[0])
		c.awaitReplicas(t)
		flow.awaitPolicies(t, large)
	})
	flow.step(t, "break the ConfigMap by hand", never, func(t *testing.T) {
		editPolicies(t, broken)
		harness.Await(t, func() error {
			_, err := current.status()
			return harness.FailsWith(err, "did not load", "setings")
		})
	})
	flow.step(t, "lose every pod", throughout, func(t *testing.T) {
		c.lose(t, c.awaitReplicas(t)...)
		c.awaitReplicas(t)
		time.Sleep(failoverTime)
	})
	flow.step(t, "the last good set serves and Helm can still upgrade", never, func(t *testing.T) {
		flow.expectSecrets(t, true)
		editPolicies(t, large)
		flow.awaitPolicies(t, large)
		flow.changePolicies(t, small)
	})
	withQuotas := policyFile(t, "base", "reading", "quotas")
	createService := func(name string) error {
		_, err := try(nil, "kubectl", "create", "service", "externalname", name, "--external-name=example.com", "-n", writesNamespace)
		return err
	}
	flow.step(t, "add a quota", never, func(t *testing.T) {
		run(t, "kubectl", "apply", "-f", "testdata/one-service.yaml")
		flow.changePolicies(t, withQuotas)
	})
	t.Cleanup(func() { run(t, "kubectl", "delete", "-f", "testdata/one-service.yaml") })
	flow.step(t, "uninstall", never, flow.uninstall)
	flow.step(t, "install again over a quota that has filled meanwhile", never, func(t *testing.T) {
		harness.Must(t, createService("first"))
		current.install(t, withQuotas)
		flow.awaitPolicies(t, withQuotas)
		harness.Must(t, harness.FailsWith(createService("second"), "exceeded quota"))
	})
	flow.step(t, "uninstall again", never, flow.uninstall)
}

// editPolicies changes the chart's ConfigMap as docs/incident.md says to.
func editPolicies(t *testing.T, policies string) {
	t.Helper()
	var configMap corev1.ConfigMap
	text, err := os.ReadFile(policies)
	harness.Must(t, err, json.Unmarshal([]byte(run(t, "kubectl", "get", "configmap", release+"-policies", "-n", releaseNamespace, "-o", "json")), &configMap))
	configMap.Data["main.yaml"] = string(text)
	edited, err := json.Marshal(configMap)
	harness.Must(t, err)
	_, err = try(bytes.NewReader(edited), "kubectl", "apply", "--server-side", "--field-manager=helm", "-f", "-")
	harness.Must(t, err)
}

func TestUpgradeFromThePreviousRelease(t *testing.T) {
	c := prepare(t, "previous.tar", "current.tar")
	flow := startTraffic(t, c)
	policies := policyFile(t, "base", "reading")
	awaitPrevious := func(t *testing.T) {
		run(t, "kubectl", "rollout", "status", "deployment", release, "-n", releaseNamespace, "--timeout", harness.Timeout.String())
		c.awaitReplicas(t)
		harness.Await(t, func() error {
			_, err := previous.status()
			return err
		})
	}

	// That release registers its webhooks before it can be reached.
	flow.step(t, "install it", throughout, func(t *testing.T) {
		previous.install(t, policies)
		awaitPrevious(t)
		time.Sleep(failoverTime)
		flow.enforced.Store(true)
	})
	const holder = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: " + writesNamespace + "}, data: {host: taken}}"
	claim := func(name string) error {
		_, err := try(strings.NewReader(fmt.Sprintf(holder, name)), "kubectl", "create", "-f", "-")
		return err
	}
	harness.Must(t, claim("first"))

	upgrade := func(t *testing.T) {
		run(t, "kubectl", "apply", "-f", current.chart+"/crds")
		_, err := current.upgrade(t, policies)
		harness.Must(t, err)
		flow.awaitPolicies(t, policies)
		c.awaitReplicas(t)
		harness.Must(t, harness.FailsWith(claim("second"), "one-owner-per-host"))
		if owners := run(t, "kubectl", "get", "validatingwebhookconfiguration", release, "-o", "jsonpath={.metadata.ownerReferences}"); owners != "" {
			t.Errorf("the chart's configuration has an owner, so Argo CD would never delete it: %s", owners)
		}
	}
	flow.step(t, "upgrade", never, upgrade)
	flow.step(t, "roll back", never, func(t *testing.T) {
		run(t, helm("rollback")...)
		awaitPrevious(t)
		harness.Must(t, harness.FailsWith(claim("second"), "one-owner-per-host"))
	})
	flow.step(t, "upgrade again", never, upgrade)
	flow.step(t, "let other services ask", never, func(t *testing.T) {
		_, err := current.upgrade(t, policies, "--set", "decide.enabled=true")
		harness.Must(t, err)
		run(t, "kubectl", "rollout", "status", "deployment", release, "-n", releaseNamespace, "--timeout", harness.Timeout.String())
		c.awaitReplicas(t)
		askAsCI(t, fmt.Sprintf(holder, "second"), "one-owner-per-host")
	})
	flow.step(t, "uninstall", never, flow.uninstall)
}
