package admissionpolicy

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/rules"
)

// corpusSuite is policies with the objects and requests that were written for them.
type corpusSuite struct {
	policies []*comparedPolicy
	state    []*rules.Object
	requests []*admissionv1.AdmissionRequest
}

// readCorpus loads the suites of outside sources, such as "kubescape".
func readCorpus(t *testing.T, sources ...string) (suites []*corpusSuite) {
	t.Helper()
	root := os.Getenv("GAVEL_EXTERNAL_DATA")
	if root == "" {
		t.Skip("GAVEL_EXTERNAL_DATA is not set")
	}
	for _, source := range sources {
		files, err := filepath.Glob(filepath.Join(root, "conformance", source, "*", "cases.jsonl"))
		if err != nil || len(files) == 0 {
			t.Fatalf("no suites in %s: %v", source, err)
		}
		for _, cases := range files {
			suite := readSuite(t, filepath.Join(filepath.Dir(cases), "policy.yaml"), filepath.Join(filepath.Dir(cases), "state.yaml"))
			suite.requests = readRequests(t, cases)
			suites = append(suites, suite)
		}
	}
	return suites
}

func readSuite(t *testing.T, files ...string) *corpusSuite {
	t.Helper()
	suite := &corpusSuite{}
	var documents []*rules.Object
	for document, err := range manifest.ReadPaths(files, nil) {
		if err != nil {
			t.Fatal(err)
		}
		if object := objectFrom(t, json.RawMessage(document.JSON)); object.Kind().Group == registrationv1.GroupName {
			documents = append(documents, object)
		} else {
			suite.state = append(suite.state, object)
		}
	}
	var problems []Problem
	if suite.policies, problems = loadCompared(documents, suite.state); len(problems) > 0 {
		t.Fatalf("%s: %v", files[0], problems[0].Err)
	}
	return suite
}

// readRequests takes each line's "request", which suits cases and AdmissionReviews alike.
func readRequests(t *testing.T, file string) (requests []*admissionv1.AdmissionRequest) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var review struct{ Request *admissionv1.AdmissionRequest }
		if err := json.Unmarshal(line, &review); err != nil {
			t.Fatal(err)
		}
		requests = append(requests, review.Request)
	}
	return requests
}

func objectFrom[T any](t *testing.T, data T) *rules.Object {
	t.Helper()
	text, err := json.Marshal(data)
	if err != nil {
		t.Fatal(err)
	}
	// Whatever is not an object stands for null.
	object, _ := rules.ParseObject(string(text))
	return object
}

func requestFrom(t *testing.T, source *admissionv1.AdmissionRequest) *rules.Request {
	t.Helper()
	return &rules.Request{
		Operation: source.Operation, Namespace: source.Namespace, Name: source.Name, User: source.UserInfo,
		Target:    rules.Target{Resource: schema.GroupVersionResource(source.Resource), Kind: schema.GroupVersionKind(source.Kind), Subresource: source.SubResource},
		Requested: rules.Target{Resource: schema.GroupVersionResource(*source.RequestResource), Kind: schema.GroupVersionKind(*source.RequestKind), Subresource: source.RequestSubResource},
		Object:    objectFrom(t, source.Object), OldObject: objectFrom(t, source.OldObject), Options: objectFrom(t, source.Options),
	}
}

// namespace returns the request's Namespace, or nil.
func (s *corpusSuite) namespace(request *rules.Request) *rules.Object {
	for _, object := range s.state {
		if object.Kind().Kind == "Namespace" && object.Name() == request.Namespace {
			return object
		}
	}
	return nil
}
