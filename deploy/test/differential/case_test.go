package differential

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// testCase is one request and what a rule must make of it.
type testCase struct {
	Name    string          `json:"name"`
	Options json.RawMessage `json:"options"`
	// Operation, when empty, follows from the objects given.
	Operation   admissionv1.Operation `json:"operation"`
	SubResource string                `json:"subResource"`
	// Base, when set, makes Object and OldObject merge patches of it.
	Base      json.RawMessage   `json:"base"`
	Object    json.RawMessage   `json:"object"`
	OldObject json.RawMessage   `json:"oldObject"`
	Facts     []json.RawMessage `json:"facts"`

	// Allowed, when nil, follows from Errors.
	Allowed *bool `json:"allowed"`
	// Errors, Warnings and Excused list findings as "field code".
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
	Excused  []string `json:"excused"`
	// Warning names one of the statefulset module's extra checks.
	Warning string `json:"warning"`
	// Says are parts of the findings' messages and the audit annotations.
	Says   []string `json:"says"`
	Claims []string `json:"claims"`
	// Stored is the spec that the API server kept, having chosen the values at Allocated.
	Stored    map[string]any `json:"stored"`
	Allocated []string       `json:"allocated"`
	// After gives members of the mutated spec. Null: absent.
	After map[string]any `json:"after"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode[T any](text []byte) T {
	var value T
	return *must(&value, json.Unmarshal(text, &value))
}

func isSet(object json.RawMessage) bool { return len(object) > 0 && string(object) != "null" }

// readCases reads a file with one case a line, or a YAML file with a list "cases".
func readCases(t *testing.T, file string) (cases []testCase) {
	t.Helper()
	text := must(os.ReadFile(filepath.Join("testdata", file)))
	if strings.HasSuffix(file, ".yaml") {
		var list struct {
			Anchors []json.RawMessage `json:"anchors"`
			Cases   []testCase        `json:"cases"`
		}
		decoder := json.NewDecoder(bytes.NewReader(must(yaml.YAMLToJSON(text))))
		decoder.DisallowUnknownFields()
		cases = must(&list, decoder.Decode(&list)).Cases
	} else {
		for line := range bytes.Lines(text) {
			cases = append(cases, decode[testCase](line))
		}
	}
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", file)
	}
	for i := range cases {
		for _, object := range []*json.RawMessage{&cases[i].Object, &cases[i].OldObject} {
			if isSet(cases[i].Base) && isSet(*object) {
				*object = must(jsonpatch.MergePatch(cases[i].Base, *object))
			}
		}
	}
	return cases
}

// review is the request as an API server would send it.
func (c testCase) review() []byte {
	request := admissionv1.AdmissionRequest{UID: "1", Operation: admissionv1.Create, SubResource: c.SubResource}
	subject := c.OldObject
	if isSet(c.OldObject) {
		request.Operation, request.OldObject = admissionv1.Update, runtime.RawExtension{Raw: c.OldObject}
	}
	if isSet(c.Object) {
		subject, request.Object = c.Object, runtime.RawExtension{Raw: c.Object}
	}
	if c.Operation != "" {
		request.Operation = c.Operation
	}
	object := decode[metav1.PartialObjectMetadata](subject)
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if c.SubResource == "scale" {
		resource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}
	}
	request.Kind, request.Resource = metav1.GroupVersionKind(object.GroupVersionKind()), metav1.GroupVersionResource(resource)
	request.Namespace, request.Name = object.Namespace, object.Name
	return must(json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: &request,
	}))
}
