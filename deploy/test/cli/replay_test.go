package cli

import (
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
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

func TestReplayGivesEachPhaseItsOwnFacts(t *testing.T) {
	cliOptions{modules: []rules.Module{cel.New()}}.run(t, "replay", "-p", "testdata/replay-facts/policy.yaml", "testdata/replay-facts/decisions.jsonl").exits(0).says("2 unchanged")
}
