package defaults_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

func widgets(t *testing.T) *defaults.CRD {
	t.Helper()
	text, err := os.ReadFile("testdata/widgets.yaml")
	if err != nil {
		t.Fatal(err)
	}
	data, err := yaml.ToJSON(text)
	if err != nil {
		t.Fatal(err)
	}
	crd, err := defaults.NewCRD(data)
	if err != nil {
		t.Fatal(err)
	}
	return crd
}

func TestUnknownFieldsSurvive(t *testing.T) {
	object := parse(t, `{apiVersion: v1, kind: Pod, future: 1, spec: {HostPID: true, containers: [{name: a, future: {b: [2]}}], volumes: [{name: v, futureDisk: {}}]}}`)
	if err := defaults.Apply(object); err != nil {
		t.Fatal(err)
	}
	spec := object["spec"].(map[string]any)
	container := spec["containers"].([]any)[0].(map[string]any)
	got := []any{object["future"], spec["HostPID"], spec["hostPID"], container["future"], container["resources"]}
	want := []any{int64(1), true, nil, parse(t, "b: [2]"), map[string]any{}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOtherKindsAreLeftAlone(t *testing.T) {
	const text = `{apiVersion: example.com/v1, kind: Pod, spec: {containers: 1, a: null}}`
	object := parse(t, text)
	if err := defaults.Apply(object); err != nil || !cmp.Equal(object, parse(t, text)) {
		t.Errorf("got %v, %v", object, err)
	}
}

func TestEveryBuiltInKindTakesAnEmptyObject(t *testing.T) {
	for kind := range scheme.Scheme.AllKnownTypes() {
		var object unstructured.Unstructured
		object.SetGroupVersionKind(kind)
		if err := defaults.Apply(object.Object); err != nil {
			t.Errorf("%v: %v", kind, err)
		}
	}
}

func TestWrongTypeNamesTheFieldAndNotTheValue(t *testing.T) {
	for body, want := range map[string]string{
		`Pod, spec: []`:                                                       "spec: must be a map",
		`Pod, spec: {containers: {}}`:                                         "spec.containers: must be a list",
		`Pod, spec: {hostPID: "true"}`:                                        "spec.hostPID: must be true or false",
		`Pod, spec: {priority: 3000000000}`:                                   "spec.priority: must be a 32-bit integer",
		`Pod, metadata: {labels: {a.b/c: 1}}`:                                 "metadata.labels[a.b/c]: must be a string; put it in quotes",
		`Pod, spec: {containers: [null, {resources: {limits: {cpu: lots}}}]}`: "spec.containers[1].resources.limits.cpu: must be a quantity, such as 500m or 2Gi",
		`Pod, spec: {overhead: {cpu: "1e-999999999"}}`:                        "spec.overhead.cpu: must be a quantity of at most 1000 characters, with an exponent of at most 3 digits",
		`Secret, data: {password: hunter2!}`:                                  "data.password: must be base64 text",
	} {
		text := "{apiVersion: v1, kind: " + body + "}"
		object := parse(t, text)
		if err := defaults.Apply(object); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
		if !cmp.Equal(object, parse(t, text)) {
			t.Errorf("%s: the object changed", body)
		}
	}
}

func TestCRDRefusesAVersionThatItLacks(t *testing.T) {
	if err := widgets(t).Apply(parse(t, "{apiVersion: example.com/v2, kind: Widget}")); err == nil {
		t.Error("no error")
	}
}

// expectDefaults tries both ways to default an object.
func expectDefaults(t *testing.T, object, want map[string]any) {
	t.Helper()
	text, err := json.Marshal(object)
	decoded, decodeErr := defaults.Decode(kinds.DefaultRelease, text)
	if err := errors.Join(err, decodeErr, defaults.Apply(object)); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff([]map[string]any{want, want}, []map[string]any{object, decoded}); diff != "" {
		t.Errorf("applied and decoded (-API server +offline):\n%s", diff)
	}
}
