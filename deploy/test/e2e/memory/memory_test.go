// Package memory_test measures what the adapter's caches cost.
package memory_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const (
	namespaces = 10_000
	budgetMiB  = 150
)

// The policy reads namespaceObject, so whole Namespaces are cached.
const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: team}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  validations:
  - {expression: "false", messageExpression: "'ask ' + namespaceObject.metadata.labels.team + '.'"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: team}
spec: {policyName: team, validationActions: [Deny]}
`

const review = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",
"kind":{"version":"v1","kind":"ConfigMap"},"resource":{"version":"v1","resource":"configmaps"},"namespace":%q,"name":"a",
"object":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":%[1]q,"name":"a"}}}}`

// BenchmarkAdapterWith10000Namespaces fills the cache, judges one request in each namespace, and
// reports the adapter's peak PSS. Run it with -benchtime 1x.
func BenchmarkAdapterWith10000Namespaces(b *testing.B) {
	cluster := testcluster.New(b, testcluster.Options{})
	server := harness.Serve(b, "-p", harness.Policies(b, policy))
	baseline := harness.Adapter(b, server, "--kubeconfig", cluster.Kubeconfig).WaitReady()
	empty := pss.Watch(b, baseline.PID())()
	baseline.Stop()

	forEachNamespace(b, func(name string) error {
		_, err := cluster.Client.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{"team": name, "environment": "production", "pod-security.kubernetes.io/enforce": "restricted"},
			Annotations: map[string]string{"example.com/owner": name + "@example.com", "example.com/description": strings.Repeat("text ", 60)},
		}}, metav1.CreateOptions{})
		return err
	})

	var peak float64
	for b.Loop() {
		adapter := harness.Adapter(b, server, "--kubeconfig", cluster.Kubeconfig)
		peakMiB := pss.Watch(b, adapter.PID())
		address := adapter.WaitReady().Address("webhook")
		forEachNamespace(b, func(name string) error {
			response, err := harness.Review(address, "/validate", fmt.Appendf(nil, review, name))
			if err == nil && (response.Allowed || !strings.Contains(response.Result.Message, "ask "+name+".")) {
				err = fmt.Errorf("%s was not judged by its labels: %v", name, response)
			}
			return err
		})
		cached, live := adapter.Metric("gavel_cache_objects", `kind="v1 Namespace"`), adapter.Metric("gavel_fact_live_reads_total")
		if cached < namespaces || live > 0 {
			b.Fatalf("%v namespaces were cached, and %v read live", cached, live)
		}
		peak = max(peak, peakMiB())
		adapter.Stop()
	}
	b.ReportMetric(empty, "empty-MiB")
	b.ReportMetric(peak, "peak-MiB")
	if peak >= budgetMiB {
		b.Errorf("the adapter held %.0f MiB, over the budget of %d", peak, budgetMiB)
	}
}

func forEachNamespace(b *testing.B, do func(name string) error) {
	b.Helper()
	var calls errgroup.Group
	calls.SetLimit(16)
	for i := range namespaces {
		calls.Go(func() error { return do(fmt.Sprint("team-", i)) })
	}
	if err := calls.Wait(); err != nil {
		b.Fatal(err)
	}
}
