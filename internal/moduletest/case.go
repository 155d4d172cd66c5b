// Package moduletest runs the case files in the built-in modules' testdata, through servertest. Only tests import it.
package moduletest

import (
	"bytes"
	"cmp"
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

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/servertest"
)

// Case is one request and what a rule must make of it.
type Case struct {
	Name    string          `json:"name"`
	Options json.RawMessage `json:"options"`
	// Operation, when empty, follows from the objects given.
	Operation   admissionv1.Operation `json:"operation"`
	SubResource string                `json:"subResource"`
	// Base, when set in a file, makes Object and OldObject merge patches of it.
	Base      json.RawMessage   `json:"base"`
	Object    json.RawMessage   `json:"object"`
	OldObject json.RawMessage   `json:"oldObject"`
	Facts     []json.RawMessage `json:"facts"`

	// Allowed, when nil, follows from Errors.
	Allowed *bool `json:"allowed"`
	// Errors, Warnings and Excused list findings as a servertest.Case does, but as sets.
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
	Excused  []string `json:"excused"`
	// Warning names one of the statefulset module's extra checks.
	Warning string `json:"warning"`
	// Says are parts of the findings' messages and the audit annotations.
	Says   []string `json:"says"`
	Claims []string `json:"claims"`
	// Stored is the Service spec that the API server kept, having chosen the values at Allocated.
	Stored    map[string]any `json:"stored"`
	Allocated []string       `json:"allocated"`
	// After gives members of the mutated spec. Null: absent.
	After map[string]any `json:"after"`
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Decode reads JSON, or ends the test.
func Decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	must(t, json.Unmarshal(text, &value))
	return value
}

// Encode writes JSON, or ends the test.
func Encode[T any](t testing.TB, value T) json.RawMessage {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}

func isSet(object json.RawMessage) bool { return len(object) > 0 && string(object) != "null" }

// ReadCases reads a file with one case a line, or a YAML file with a list "cases".
func ReadCases(t testing.TB, file string) (cases []Case) {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	if filepath.Ext(file) == ".yaml" {
		var list struct {
			Anchors []json.RawMessage `json:"anchors"`
			Cases   []Case            `json:"cases"`
		}
		text, err = yaml.YAMLToJSON(text)
		must(t, err)
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		must(t, decoder.Decode(&list))
		cases = list.Cases
	} else {
		for line := range bytes.Lines(text) {
			cases = append(cases, Decode[Case](t, line))
		}
	}
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", file)
	}
	for i := range cases {
		for _, object := range []*json.RawMessage{&cases[i].Object, &cases[i].OldObject} {
			if isSet(cases[i].Base) && isSet(*object) {
				*object, err = jsonpatch.MergePatch(cases[i].Base, *object)
				must(t, err)
			}
		}
	}
	return cases
}

// Review is the request as an API server would send it.
func (c Case) Review(t testing.TB) []byte {
	t.Helper()
	request := admissionv1.AdmissionRequest{UID: "1", Operation: admissionv1.Create, SubResource: c.SubResource}
	subject := c.OldObject
	if isSet(c.OldObject) {
		request.Operation, request.OldObject = admissionv1.Update, runtime.RawExtension{Raw: c.OldObject}
	}
	if isSet(c.Object) {
		subject, request.Object = c.Object, runtime.RawExtension{Raw: c.Object}
	}
	request.Operation = cmp.Or(c.Operation, request.Operation)
	object := Decode[metav1.PartialObjectMetadata](t, subject)
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if c.SubResource == "scale" {
		resource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}
	}
	request.Kind, request.Resource = metav1.GroupVersionKind(object.GroupVersionKind()), metav1.GroupVersionResource(resource)
	request.Namespace, request.Name = object.Namespace, object.Name
	return Encode(t, admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: &request,
	})
}

// Decide judges the case's request, with its facts as the whole cluster.
func (c Case) Decide(t testing.TB, decider gavel.Decider, phase gavelv1.Phase) servertest.Result {
	t.Helper()
	parsed, err := review.Parse(c.Review(t))
	must(t, err)
	var state strings.Builder
	for _, object := range c.Facts {
		state.WriteString("---\n" + string(object) + "\n")
	}
	return servertest.Decide(t, decider, servertest.Request{
		Object: string(c.Object), OldObject: string(c.OldObject), State: state.String(),
		Operation: parsed.Admission.GetOperation(), Target: parsed.Admission.GetTarget(), Phase: phase,
	})
}
