package admission_test

import (
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

const answerRules = `
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: owner}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  settings:
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: "Object{metadata: Object.metadata{annotations: {'example.com/owner': 'shop'}}}"}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: reads-v2}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers], operations: [CREATE]}]
  settings:
    validations: [{expression: "object.spec.metrics[0].resource.target.averageUtilization <= 80", message: too hot}]
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: reads-any}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [autoscaling], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]
  settings:
    validations: [{expression: "object.spec.maxReplicas <= 10", message: too many}]
`

const forbiddenPod = `
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {forbidden: "true"}}
spec: {containers: [{name: web, image: web}]}
`

const autoscalerV1 = `
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 11, targetCPUUtilizationPercentage: 90}
`

func TestWhatAKubectlUserSees(t *testing.T) {
	replica := harness.Install(t, useCluster(t), harness.ForbidRule("first", "pods", "helpURL: https://wiki.test/first")+
		harness.ForbidRule("second", "pods")+harness.ForbidRule("advice", "configmaps", "mode: warn")+answerRules).StartReplica()
	awaitEnforcement(t)

	t.Run("a denial has every rule, field and help URL", func(t *testing.T) {
		err := cluster.Apply(forbiddenPod)
		t.Log(err)
		harness.Must(t, harness.FailsWith(err, "first: ", "second: ", "metadata.labels", "https://wiki.test/first", "(decision "))
	})

	t.Run("a warning is shown and a mutation is stored", func(t *testing.T) {
		output, err := cluster.Kubectl(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings","labels":{"forbidden":""}}}`, "create", "-f", "-", "-o", "yaml")
		if err != nil || !strings.Contains(output, "Warning: advice: metadata.labels: is forbidden") || !strings.Contains(output, "example.com/owner: shop") {
			t.Errorf("got %v:\n%s", err, output)
		}
	})

	t.Run("a write in another version is converted, and judged once", func(t *testing.T) {
		before := replica.Adapter.Metric("gavel_adapter_reviews_total")
		harness.Must(t, harness.FailsWith(cluster.Apply(autoscalerV1), "too hot", "too many"))
		if calls := replica.Adapter.Metric("gavel_adapter_reviews_total") - before; calls != 1 {
			t.Errorf("the adapter was called %v times", calls)
		}
	})
}
