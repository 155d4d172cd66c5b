package defaults_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// recordedFile holds a sample of the random objects with an API server's answers, for runs without a cluster.
const recordedFile = "testdata/recorded.jsonl"

var update = flag.Bool("update", false, "have TestRandomObjectsAreWhatAdmissionSees write "+recordedFile)

type recordedObject struct {
	Sent     map[string]any `json:"sent"`
	Admitted map[string]any `json:"admitted"`
}

// recorder keeps, of each kind, the first few objects that are short enough to read.
type recorder struct {
	lines []byte
	kept  map[string]int
}

func (r *recorder) add(t *testing.T, kind string, object recordedObject) {
	const perKind, maxBytes = 4, 12_000
	line, err := json.Marshal(object)
	if err != nil {
		t.Fatal(err)
	}
	if r.kept[kind] < perKind && len(line) <= maxBytes {
		r.kept[kind]++
		r.lines = append(append(r.lines, line...), '\n')
	}
}

func TestRecordedObjectsAreWhatAdmissionSaw(t *testing.T) {
	text, err := os.ReadFile(recordedFile)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for i, line := range bytes.Split(bytes.TrimSpace(text), []byte("\n")) {
		var recorded recordedObject
		if err := utiljson.Unmarshal(line, &recorded); err != nil {
			t.Fatal(err)
		}
		kind, _, _ := unstructured.NestedString(recorded.Sent, "kind")
		seen[kind] = true
		if expectDefaults(t, recorded.Sent, recorded.Admitted); t.Failed() {
			t.Fatalf("that was line %d, a %s", i+1, kind)
		}
	}
	for _, kind := range allDefaultedKinds() {
		if !seen[kind.Kind] {
			t.Errorf("no %s is recorded: run with -update", kind.Kind)
		}
	}
}
