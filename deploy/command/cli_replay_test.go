package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// createdPod is a line of an audit log.
const createdPod = `{"apiVersion":"audit.k8s.io/v1","kind":"Event","auditID":"a1","stage":"ResponseComplete","verb":"create",` +
	`"stageTimestamp":"2027-01-04T09:00:12.000000Z","user":{"username":"ada"},"responseStatus":{"code":201},` +
	`"objectRef":{"apiVersion":"v1","resource":"pods","namespace":"shop","name":"web"},"requestObject":` +
	`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},"spec":{"hostPID":true,"containers":[{"name":"app","image":"app"}]}}}`

func TestReplayReadsALogThatPowerShellSaved(t *testing.T) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(createdPod + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	cliOptions{stdin: text}.run(t, "replay", "-p", cliPolicies, "-").exits(1).says("1 record: 1 newly denied")
}

func TestExplainKeepsACopiedSecretValueOutOfItsTest(t *testing.T) {
	const token = "hunter2-correct-horse"
	policies := saved(t, "policies.yaml", probeRule, "{apiVersion: v1, kind: Secret, metadata: {name: api}, stringData: {token: "+token+"}}")
	for note, isKept := range map[string]bool{token: false, "harmless": true} {
		annotates := probeModule{mutate: func(object *unstructured.Unstructured) { object.SetAnnotations(map[string]string{"note": note}) }}
		folder := t.TempDir()
		annotates.run(t, "explain", "a1", "-p", policies, "--to-test", folder, saved(t, "audit.log", createdPod)).exits(0).omits(token)
		written, err := os.ReadFile(filepath.Join(folder, "decision-a1.yaml"))
		if err != nil || strings.Contains(string(written), note) != isKept {
			t.Errorf("%q should be in the test: %v; got %v and\n%s", note, isKept, err, written)
		}
		annotates.run(t, "test", folder).exits(0)
	}
}
