package conformance

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

const timeout = time.Minute

var shared = testcluster.Shared{Options: testcluster.Options{APIServerFlags: map[string]string{
	"feature-gates":  "MutatingAdmissionPolicy=true",
	"runtime-config": "admissionregistration.k8s.io/v1beta1=true,admissionregistration.k8s.io/v1alpha1=true",
}}}

func TestMain(m *testing.M) { shared.Main(m) }

func readObjects(t *testing.T, path string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document, err := range manifest.ReadPaths([]string{path}, nil) {
		object := &unstructured.Unstructured{}
		if err == nil {
			err = object.UnmarshalJSON(document.JSON)
		}
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

func parseObject(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	return readObjects(t, writeFile(t, "object.yaml", text))[0]
}

func resourceOf(cluster *testcluster.Cluster, object *unstructured.Unstructured) dynamic.ResourceInterface {
	kind := object.GroupVersionKind()
	resource, builtIn := kinds.ByKind(kind)
	if !builtIn {
		resource.Name = map[string]string{
			"MutatingAdmissionPolicy": "mutatingadmissionpolicies", "MutatingAdmissionPolicyBinding": "mutatingadmissionpolicybindings",
		}[kind.Kind]
	}
	client := cluster.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name))
	if !resource.Namespaced {
		return client
	}
	return client.Namespace(object.GetNamespace())
}

func create(t *testing.T, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, object := range objects {
		object.SetResourceVersion("")
		if _, err := resourceOf(shared.Get(t), object).Create(t.Context(), object, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
}

func dryRun(t *testing.T, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	t.Helper()
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
	return resourceOf(shared.Get(t), object).Create(t.Context(), object, options)
}

// reviewingSource answers access reviews from the API server, and all else from files.
type reviewingSource struct {
	files   *facts.Files
	cluster *testcluster.Cluster
}

func (s reviewingSource) Lookup(ctx context.Context, query *gavelv1.Query) *gavelv1.Fact {
	if query.GetAccess() == nil {
		return s.files.Lookup(ctx, query)
	}
	review := &authorizationv1.SubjectAccessReview{}
	err := json.Unmarshal([]byte(query.GetAccess().GetJson()), &review.Spec)
	if err == nil {
		review, err = s.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	}
	if err != nil {
		return facts.Unavailable(query, gavelv1.Unavailable_REASON_UNSPECIFIED, err.Error())
	}
	return facts.Found(query, &gavelv1.Objects{Items: []*gavelv1.Object{encode(review.Status)}})
}

func encode[T any](value T) *gavelv1.Object {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return gavelv1.JSONObject(string(text))
}

func TestAuthorizerCasesPassWithACluster(t *testing.T) {
	const suite = "testdata/edges/authorizer"
	create(t, readObjects(t, filepath.Join(suite, "state.yaml"))...)
	for _, setup := range setups[:2] {
		options := server.Options{Policies: []string{filepath.Join(suite, "policy.yaml")}, CEL: setup.cel}
		client := newClient(t, options, reviewingSource{facts.NewFiles(), shared.Get(t)})
		for _, c := range readLines[recordedCase](t, filepath.Join(suite, "cases.jsonl")) {
			// The authorizer learns of new roles a moment after they are made.
			testcluster.Eventually(t, timeout, func() error {
				_, err := c.run(t, client)
				return err
			})
		}
	}
}
