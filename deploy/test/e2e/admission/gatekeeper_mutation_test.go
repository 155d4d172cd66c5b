package admission_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

const expandedDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: %s}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "app:1"}]}
`

func TestGatekeepersMutatorsAndExpansion(t *testing.T) {
	policies, err := os.ReadFile("testdata/gatekeeper-mutation.yaml")
	harness.Must(t, err)
	replica := harness.Install(t, useCluster(t), harness.ForbidRule("pods", "pods")+"\n---\n"+string(policies)).StartReplica()
	awaitEnforcement(t)
	harness.Must(t, cluster.Apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: mirrored, labels: {mirror: "true"}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: unmirrored}}
`))

	t.Run("a Pod is stored as all four kinds of mutator leave it", func(t *testing.T) {
		const want = "mirror.example.com/app:1 mirror.example.com/agent:2 Always [\"--quiet\"] mirrored"
		harness.Await(t, func() error {
			return kubectl("", "run", "web", "-n", "mirrored", "--image=app:1", "--dry-run=server")
		})
		got, err := cluster.Kubectl("", "run", "web", "-n", "mirrored", "--image=app:1", "-o",
			"jsonpath={.spec.containers[*].image} {.spec.containers[1].imagePullPolicy} {.spec.containers[1].args} {.metadata.labels.home}")
		if err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
		harness.Must(t, kubectl("", "label", "pod", "web", "-n", "mirrored", "later=true"), kubectl("", "delete", "pod", "web", "-n", "mirrored"))
		if replica.Server.Metric("gavel_rule_decisions_total", `rule="AssignImage/mirror"`) == 0 {
			t.Error("no metric names the mutator")
		}
	})
	t.Run("a Deployment is judged by its Pod, once that is mutated", func(t *testing.T) {
		create := func(namespace string) (string, error) {
			return cluster.Kubectl(fmt.Sprintf(expandedDeployment, namespace), "create", "--dry-run=server", "-o", "yaml", "-f", "-")
		}
		_, err := create("unmirrored")
		harness.Must(t, harness.FailsWith(err, "Mirrored/pods", "[Implied by workloads] app:1 is not mirrored"))
		if stored, err := create("mirrored"); err != nil || strings.Contains(stored, "mirror.example.com") {
			t.Errorf("got %v, and want the template as it was written:\n%s", err, stored)
		}
	})
}
