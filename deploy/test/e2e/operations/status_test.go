package operations_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func TestStatusFailsWhileTheAPIServerCannotReachTheWebhook(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), harness.ForbidRule("advice", "pods", "mode: audit"))
	server := harness.Serve(t, "-p", gavel.Policies)
	adapter := harness.Adapter(t, server, "--kubeconfig", gavel.Kubeconfig, "--register-url", gavel.URL()).WaitReady()
	awaitStatus(t, 1, `cannot reach the webhook: Internal error occurred: failed calling webhook "probe.gavel.dev": failed to call webhook: Post "`+gavel.URL())
	awaitMetric(t, adapter, 1, "gavel_adapter_ready")

	// Someone who may only read is told what was left out.
	reader := grant(t, "reader", `{apiGroups: [admissionregistration.k8s.io, coordination.k8s.io], resources: ["*"], verbs: [get, list]}`)
	if result := harness.Run(t, "status", "--kubeconfig", reader); result.ExitCode != 0 || !strings.Contains(result.Stdout, "not checked: whether the API server") {
		t.Errorf("%+v", result)
	}

	gavel.Add(adapter)
	awaitStatus(t, 0, "gavel: webhooks: 1\nMutatingWebhookConfiguration gavel: webhooks: 0\nhealthy")
	if reviews := adapter.Metric("gavel_adapter_reviews_total"); reviews != 0 {
		t.Errorf("the probe counted as %v reviews", reviews)
	}
	server.Kill()
	awaitMetric(t, adapter, 0, "gavel_adapter_ready")
}

// grant sets the role of a ServiceAccount in Gavel's namespace, and returns its kubeconfig.
func grant(t *testing.T, account string, rules ...string) string {
	t.Helper()
	harness.Must(t, cluster.Apply(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: `+account+`-role}, rules: [`+strings.Join(rules, ", ")+`]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: `+account+`},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: `+account+`-role},
  subjects: [{kind: ServiceAccount, name: `+account+`, namespace: `+harness.Namespace+`}]}`))
	kubeconfig, err := cluster.ServiceAccountKubeconfig(harness.Namespace, account)
	harness.Must(t, err)
	return kubeconfig
}

const readingAndClaimingRules = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: reads}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  settings:
    lookups: [{name: limits, kind: {apiVersion: v1, kind: LimitRange}, byName: "'limits'", fresh: true}]
    validations: [{expression: "lookups.limits == null"}]
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: claims}
spec:
  module: unique
  match:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
  settings: {kind: {apiVersion: v1, kind: ConfigMap}, path: data.host}
`

func TestStatusFailsWhileALiveReadIsForbiddenOrTheLedgerCannotWrite(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), readingAndClaimingRules)
	harness.Must(t, kubectl("", "apply", "-f", "../../../chart/crds"), kubectl("", "wait", "crd", "--all", "--for=condition=Established"))
	gavel.Kubeconfig = grant(t, "adapter",
		`{apiGroups: ["", admissionregistration.k8s.io, coordination.k8s.io], verbs: ["*"],
  resources: [namespaces, configmaps, secrets, leases, validatingwebhookconfigurations, mutatingwebhookconfigurations]}`,
		`{apiGroups: [gavel.dev], resources: ["*"], verbs: [get, list, watch]}`)
	var isFull atomic.Bool
	interpose(t, gavel.Kubeconfig, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isFull.Load() && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/valueclaims") {
			forbid(w, "there is no room for claims")
			return
		}
		next.ServeHTTP(w, r)
	})
	gavel.StartReplica()
	awaitStatus(t, 1, "live reads: the adapter is forbidden to get limitranges")
	awaitStatus(t, 1, "the ledger cannot write: the adapter is forbidden to create valueclaims.gavel.dev")
	// A read that fails in a revision's first second is not reported, so pods keep coming.
	harness.Await(t, func() error {
		return errors.Join(harness.FailsWith(harness.TryPod(cluster, "default"), "forbidden"),
			wantStatus(t, 1, `live reads: reading v1 LimitRange: limitranges "limits" is forbidden`))
	})

	grant(t, "adapter", `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`)
	harness.Await(t, func() error { return harness.TryPod(cluster, "default") })
	awaitStatus(t, 0, "healthy")

	host := "host-" + rand.String(8) // The cluster outlives the test.
	claim := func() error {
		return cluster.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + host + "}, data: {host: " + host + "}}")
	}
	isFull.Store(true)
	harness.Must(t, harness.FailsWith(claim(), "no room"))
	awaitStatus(t, 1, "valueclaims: there is no room for claims")
	isFull.Store(false)
	harness.Await(t, claim)
	awaitStatus(t, 0, "healthy")
}
