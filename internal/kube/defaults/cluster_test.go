package defaults_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

var shared = testcluster.Shared{Options: testcluster.Options{
	CRDPaths: []string{"testdata/widgets.yaml"},
	APIServerFlags: map[string]string{
		"feature-gates": "ImageVolume=true",
		// These are admission, not defaults.
		"disable-admission-plugins": "ServiceAccount,Priority,DefaultTolerationSeconds,StorageObjectInUseProtection,RuntimeClass,LimitRanger",
	},
}}

func TestMain(m *testing.M) {
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	shared.Main(m)
}

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var object map[string]any
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func dryRun(t *testing.T, resource kinds.Resource, object map[string]any) (*unstructured.Unstructured, error) {
	t.Helper()
	submitted := &unstructured.Unstructured{Object: object}
	client := shared.Get(t).Dynamic.
		Resource(schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Name}).
		Namespace(submitted.GetNamespace())
	return client.Create(t.Context(), submitted, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: "Ignore"})
}

const echoMarker = "admission saw "

// registerEcho makes the API server refuse each dry run with the object that its first webhook received.
// That comes before validation, so the objects need not be valid.
func registerEcho(t *testing.T) {
	t.Helper()
	echo := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: echoMarker + string(review.Request.Object.Raw)}}
		review.Request = nil
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(echo.Close)
	authority, _ := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: echo.Certificate().Raw}))
	if err := shared.Get(t).Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: echo}
webhooks:
- name: echo.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %s}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]
  matchConditions: [{name: random, expression: "object.metadata.name == 'random'"}]
`, echo.URL, authority)); err != nil {
		t.Fatal(err)
	}
	testcluster.Eventually(t, time.Minute, func() error {
		_, err := admitted(t, parse(t, "{apiVersion: v1, kind: Namespace, metadata: {name: random}}"))
		return err
	})
}

func admitted(t *testing.T, object map[string]any) (map[string]any, error) {
	t.Helper()
	resource, _ := kinds.ByKind((&unstructured.Unstructured{Object: object}).GroupVersionKind())
	_, err := dryRun(t, resource, object)
	if err == nil {
		return nil, errors.New("the webhook was not called")
	}
	_, echoed, found := strings.Cut(err.Error(), echoMarker)
	if !found {
		return nil, err
	}
	var seen map[string]any
	err = utiljson.Unmarshal([]byte(echoed), &seen)
	unstructured.RemoveNestedField(seen, "metadata", "managedFields")
	return seen, err
}

var defaultedKinds = map[string]string{
	"v1": "Pod PodTemplate ReplicationController Service Endpoints PersistentVolumeClaim PersistentVolume " +
		"Namespace Secret ConfigMap ServiceAccount LimitRange ResourceQuota",
	"apps/v1":                      "Deployment StatefulSet DaemonSet ReplicaSet",
	"batch/v1":                     "Job CronJob",
	"autoscaling/v2":               "HorizontalPodAutoscaler",
	"discovery.k8s.io/v1":          "EndpointSlice",
	"networking.k8s.io/v1":         "Ingress IngressClass NetworkPolicy",
	"policy/v1":                    "PodDisruptionBudget",
	"rbac.authorization.k8s.io/v1": "Role RoleBinding ClusterRole ClusterRoleBinding",
	"scheduling.k8s.io/v1":         "PriorityClass",
	"storage.k8s.io/v1":            "StorageClass",
}

func allDefaultedKinds() (all []schema.GroupVersionKind) {
	for _, apiVersion := range slices.Sorted(maps.Keys(defaultedKinds)) {
		for name := range strings.FieldsSeq(defaultedKinds[apiVersion]) {
			all = append(all, schema.FromAPIVersionAndKind(apiVersion, name))
		}
	}
	return all
}

// GAVEL_DIFFERENTIAL_COUNT sets how many objects are compared, over all kinds.
func TestRandomObjectsAreWhatAdmissionSees(t *testing.T) {
	count := 300
	if text := os.Getenv("GAVEL_DIFFERENTIAL_COUNT"); text != "" {
		var err error
		if count, err = strconv.Atoi(text); err != nil {
			t.Fatal(err)
		}
	}
	registerEcho(t)
	all := allDefaultedKinds()
	recorded := recorder{kept: map[string]int{}}
	for _, kind := range all {
		t.Run(kind.Kind, func(t *testing.T) {
			random := newGenerator(t, kind, 1)
			for i := range (count + len(all) - 1) / len(all) {
				object := unstructured.Unstructured{Object: random.object()}
				if object.Object["metadata"] == nil {
					delete(object.Object, "metadata")
				}
				object.SetGroupVersionKind(kind)
				object.SetName("random")
				if resource, _ := kinds.ByKind(kind); resource.Namespaced {
					object.SetNamespace("default")
				}
				want, err := admitted(t, object.Object)
				if err != nil {
					t.Fatalf("object %d: %v", i, err)
				}
				recorded.add(t, kind.Kind, recordedObject{object.Object, want})
				if expectDefaults(t, object.Object, want); t.Failed() {
					t.Fatalf("that was object %d", i)
				}
			}
		})
	}
	if *update {
		if err := os.WriteFile(recordedFile, recorded.lines, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// agreesWithDryRun compares with a dry run's result, less what the API server adds on the way to storage.
func agreesWithDryRun(t *testing.T, resource kinds.Resource, text string, apply func(map[string]any) error) {
	t.Helper()
	object := parse(t, text)
	stored, refusal := dryRun(t, resource, object)
	if err := apply(object); (err == nil) != (refusal == nil) {
		t.Fatalf("offline: %v; API server: %v", err, refusal)
	}
	if refusal != nil {
		return
	}
	for _, field := range []string{"uid", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(stored.Object, "metadata", field)
	}
	if diff := cmp.Diff(stored.Object, object); diff != "" {
		t.Errorf("-API server +offline:\n%s", diff)
	}
}

// No webhook is called for these kinds, so they are compared with what would be stored.
func TestAdmissionConfigurationAgreesWithDryRun(t *testing.T) {
	const rule = `[{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`
	const webhooks = `webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: a, name: b}}, rules: ` + rule + `}]`
	for kind, body := range map[string]string{
		"ValidatingWebhookConfiguration":   webhooks,
		"MutatingWebhookConfiguration":     webhooks,
		"ValidatingAdmissionPolicy":        `spec: {validations: [{expression: "true"}], matchConstraints: {resourceRules: ` + rule + `}}`,
		"ValidatingAdmissionPolicyBinding": `spec: {policyName: a, validationActions: [Deny], matchResources: {}}`,
	} {
		t.Run(kind, func(t *testing.T) {
			resource, _ := kinds.ByKind(schema.FromAPIVersionAndKind("admissionregistration.k8s.io/v1", kind))
			agreesWithDryRun(t, resource, "{apiVersion: admissionregistration.k8s.io/v1, kind: "+kind+", metadata: {name: a}, "+body+"}", defaults.Apply)
		})
	}
}

func TestCustomResourcesAgreeWithDryRun(t *testing.T) {
	crd := widgets(t)
	for name, c := range widgetCases {
		t.Run(name, func(t *testing.T) {
			agreesWithDryRun(t, kinds.Resource{Group: "example.com", Version: "v1", Name: "widgets"}, widget(c.spec), crd.Apply)
		})
	}
}
