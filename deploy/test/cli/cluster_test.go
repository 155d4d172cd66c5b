package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/rules"
)

// TestCLIWithACluster shares one API server among the tests that need one.
func TestCLIWithACluster(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, testcluster.Options{CRDPaths: []string{saved(t, "crd.yaml", widgetCRD), "../../chart/crds"}})
	t.Run("check validates what the API server would store", func(t *testing.T) { testCheckAgrees(t, cluster) })
	t.Run("audit", func(t *testing.T) { testAudit(t, cluster) })
	t.Run("audit prints no Secret's value", func(t *testing.T) { testAuditRedacts(t, cluster) })
	t.Run("audit compares with Gatekeeper's", func(t *testing.T) { testCompare(t, cluster) })
}

func kubectlOrFail(t testing.TB, cluster *testcluster.Cluster, stdin string, args ...string) string {
	t.Helper()
	output, err := cluster.Kubectl(stdin, args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

const podTemplate = "{metadata: {labels: {app: a}}, spec: {restartPolicy: Always, containers: [{name: app, image: app}]}}"

// agreementManifests differ between a create and an update in the digit that stands for #.
var agreementManifests = []string{
	`{apiVersion: v1, kind: Namespace, metadata: {name: agree, labels: {round: "#"}}}`,
	`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {round: "#"}}`,
	`{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {round: "#"}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: web, port: 8#}]}}`,
	`{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {count/widgets.other.example.com: "#"}}}`,
	`{apiVersion: v1, kind: PodTemplate, metadata: {name: a, labels: {round: "#"}}, template: ` + podTemplate + `}`,
	`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, annotations: {round: "#"}}, spec: {selector: {matchLabels: {app: a}}, template: ` + podTemplate + `}}`,
	`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {replicas: #, selector: {matchLabels: {app: a}}, template: ` + podTemplate + `}, status: {replicas: 5}}`,
	`{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: "# * * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}`,
	`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a}, spec: {rules: [{host: h#.example.com}]}}`,
	`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a, labels: {round: "#"}}, spec: {podSelector: {}}}`,
	`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: #}}`,
	`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agree}, rules: [{apiGroups: [""], resources: [r#], verbs: [get]}]}`,
	`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: agree, labels: {round: "#"}}, value: 5}`,
	`{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: #}, status: {ready: true}}`,
}

func testCheckAgrees(t *testing.T, cluster *testcluster.Cluster) {
	round := func(digit string) string {
		return "---\n" + strings.ReplaceAll(strings.Join(agreementManifests, "\n---\n"), "#", digit)
	}
	offline := func(manifests string, flags ...string) (validated []map[string]any) {
		probe := probeModule{validate: func(request *rules.Request) []rules.Finding {
			validated = append(validated, request.Object.Unstructured().Object)
			return nil
		}}
		probe.run(t, append([]string{"check", "-p", saved(t, "rule.yaml", probeRule, widgetCRD), "-n", "agree", saved(t, "new.yaml", manifests)}, flags...)...).exits(0)
		return validated
	}
	created := kubectlOrFail(t, cluster, round("1"), "create", "-n", "agree", "-o", "json", "-f", "-")
	compareStored(t, created, offline(round("1")), true)
	updated := kubectlOrFail(t, cluster, round("2"), "replace", "-n", "agree", "-o", "json", "-f", "-")
	compareStored(t, updated, offline(round("2"), "--old", saved(t, "old.json", created)), false)
}

// compareStored leaves out only what the API server picks at random, or sets after validation.
func compareStored(t *testing.T, stream string, validated []map[string]any, isCreate bool) {
	t.Helper()
	if len(validated) != len(agreementManifests) {
		t.Fatalf("%d objects were validated, want %d", len(validated), len(agreementManifests))
	}
	decoder := json.NewDecoder(strings.NewReader(stream))
	for _, got := range validated {
		var want unstructured.Unstructured
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if isCreate && want.GetKind() == "Service" {
			continue
		}
		for _, object := range []map[string]any{want.Object, got} {
			metadata := object["metadata"].(map[string]any)
			delete(metadata, "resourceVersion")
			if isCreate {
				metadata["uid"], metadata["creationTimestamp"] = metadata["uid"] != nil, metadata["creationTimestamp"] != nil
			}
		}
		if diff := cmp.Diff(want.Object, got); diff != "" {
			t.Errorf("%s, create %t (-cluster +offline):\n%s", want.GetKind(), isCreate, diff)
		}
	}
}
