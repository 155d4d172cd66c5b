package quota_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

const (
	quotaRule = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: quotas}
spec:
  module: cluster-quota
  settings: {countResources: [horizontalpodautoscalers.autoscaling]}
  match:
    namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
`
	policies = quotaRule + `
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: hosts}
spec:
  module: unique
  match:
    resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}]
  settings:
    kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}
    path: spec.rules[*].host
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: tenants}
spec:
  module: unique
  settings:
    kind: {apiVersion: networking.k8s.io/v1, kind: Ingress}
    path: metadata.labels.tenant
    sharedWithin: Namespace
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: one-autoscaler}
spec:
  module: unique
  settings:
    kind: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler}
    path: spec.scaleTargetRef.name
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: snapshots}
spec: {module: volume-snapshot}
`
	// The other webhook refuses an object whose name starts with this.
	refusedPrefix = "refused"
)

// deployment is Gavel's replicas in the shared cluster.
type deployment struct {
	*harness.Installation
	flags    []string
	replicas []harness.Replica
}

func startDeployment(t testing.TB, policies string, size int, flags ...string) *deployment {
	t.Helper()
	useCluster(t)
	// On a busy machine, 200 calls at once can take longer than the usual 10 s.
	d := &deployment{Installation: harness.Install(t, cluster, policies), flags: append(flags, "--register-timeout", "30s")}
	for range size {
		d.addReplica()
	}
	d.awaitEnforcement(t)
	return d
}

func (d *deployment) awaitEnforcement(t testing.TB) {
	t.Helper()
	probe := newTeam(t, 1)
	probe.limit(t, "pods: 0")
	eventually(t, func() error {
		return wantDenial(createPod(probe.namespace(0), newPod("probe"), metav1.DryRunAll), "exceeded quota")
	})
}

func (d *deployment) addReplica() { d.replicas = append(d.replicas, d.StartReplica(d.flags...)) }

// leader waits until some replica recounts.
func (d *deployment) leader(t testing.TB) (leader harness.Replica) {
	t.Helper()
	eventually(t, func() error {
		for _, leader = range d.replicas {
			if leader.Adapter.Metric("gavel_ledger_leader") == 1 {
				return nil
			}
		}
		return errors.New("no replica leads")
	})
	return leader
}

func (d *deployment) remove(replica harness.Replica, end func(*harness.Process)) {
	d.Remove(replica.Adapter)
	end(replica.Adapter)
	end(replica.Server)
	d.replicas = slices.DeleteFunc(d.replicas, func(other harness.Replica) bool { return other == replica })
}

func (d *deployment) kill(replica harness.Replica) { d.remove(replica, (*harness.Process).Kill) }

// sum adds up a metric over the replicas.
func (d *deployment) sum(name string, labels ...string) (sum float64) {
	for _, replica := range d.replicas {
		sum += replica.Adapter.Metric(name, labels...)
	}
	return sum
}

// otherWebhook is an unrelated webhook that takes half a second, which is how long each write that
// Gavel has admitted then stays unstored.
type otherWebhook struct{}

func (otherWebhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(500 * time.Millisecond)
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: !strings.HasPrefix(review.Request.Name, refusedPrefix)}
	review.Request = nil
	_ = json.NewEncoder(w).Encode(review)
}

func startOtherWebhook(t *testing.T) {
	t.Helper()
	server := httptest.NewUnstartedServer(otherWebhook{})
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	configurations := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := configurations.Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "other"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "other.example.com", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule: registrationv1.Rule{
					APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{"pods", "pods/resize", "ingresses", "volumesnapshotclasses"},
				},
			}},
		}},
	}, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() { must(t, configurations.Delete(ctx, "other", metav1.DeleteOptions{})) })
	eventually(t, func() error {
		return wantDenial(createPod("default", newPod(refusedPrefix), metav1.DryRunAll), "other.example.com")
	})
}

func wantDenial(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), "denied the request") || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got %w, want a denial with %q", err, text)
	}
	return nil
}
