package manifest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var kubectlCases = map[string]string{
	"scalars":            yamlPod("a") + "v: [yes, No, on, y, '0644', 0644, 0o17, 0x1f, 1_000, 1e3, 1.0, 08, 1:30, ~, 2001-01-02, 9007199254740993, 18446744073709551615, !!binary aGk=, !!str 1, <a>]\n",
	"keys":               yamlPod("a") + "v: {on: 1, 010: 2, 1.5: 3, a: 1, a: 2}\n",
	"merges":             yamlPod("a") + "p: &p {a: 1, b: 1}\nq: &q {b: 2, c: 2}\nr: {a: 0, <<: [*p, *q], c: 3}\n",
	"an unended block":   yamlPod("a") + "v: |\n  text",
	"CRLF and a BOM":     "\ufeff" + strings.ReplaceAll(yamlPod("a")+"v: >\n  a\n\n  b\n---\n"+yamlPod("b"), "\n", "\r\n"),
	"joined files":       yamlPod("a") + "...\n---\n\ufeff" + yamlPod("b"),
	"Latin-1":            yamlPod("a") + "v: caf\xe9\n",
	"flow style":         "{apiVersion: v1, kind: Pod,\n metadata: {name: a}, v: [a:b, 'it''s }', http://a/b]} # end\n---\n" + yamlPod("b"),
	"a trailing comma":   strings.TrimSuffix(jsonPod("a"), "}") + ",}",
	"JSON in a row":      jsonPod("a") + jsonPod("b") + "\n" + jsonPod("c"),
	"JSON, then YAML":    jsonPod("a") + "\n---\n" + yamlPod("b"),
	"JSON values":        strings.TrimSuffix(jsonPod("a"), "}") + `,"v":[1.0,1e3,9007199254740993,"\ud83d\ude00\/",` + "\n{}\n]}",
	"lists":              `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}},` + jsonPod("b") + `]}`,
	"items in some kind": yamlPod("outer") + "items: [" + jsonPod("inner") + "]\n",
}

func TestObjectsAreThoseThatKubectlReads(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped under -short: it runs kubectl")
	}
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		t.Fatal(`KUBEBUILDER_ASSETS is not set: run "make test-all"`)
	}
	for name, text := range kubectlCases {
		t.Run(name, func(t *testing.T) {
			// Removing a label that is absent prints each object as it was read.
			kubectl := exec.CommandContext(t.Context(), filepath.Join(assets, "kubectl"), "label", "--kubeconfig="+os.DevNull, "--local", "--filename=-", "--output=json", "absent-")
			var stderr bytes.Buffer
			kubectl.Stdin, kubectl.Stderr = strings.NewReader(text), &stderr
			printed, err := kubectl.Output()
			if err != nil {
				t.Fatalf("%v: %s", err, &stderr)
			}
			var read []byte
			for _, document := range readAll(t, text) {
				read = append(read, document.JSON...)
			}
			if diff := cmp.Diff(objects(t, printed), objects(t, read)); diff != "" {
				t.Errorf("-kubectl +ours:\n%s", diff)
			}
		})
	}
}

func objects(t *testing.T, stream []byte) []map[string]any {
	t.Helper()
	var all []map[string]any
	decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(stream, []byte("label \"absent\" not found.\n"), nil)))
	for decoder.UseNumber(); decoder.More(); {
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			t.Fatalf("%v in %s", err, stream)
		}
		delete(object["metadata"].(map[string]any), "labels")
		all = append(all, object)
	}
	return all
}
