package cli

import (
	"strconv"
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

func TestExplainDoesNotSayAllowOfWhatTheLedgerDecides(t *testing.T) {
	const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","namespace":"shop"},"spec":{"hostname":"a"}}`
	for mode, headline := range map[string]string{"enforce": "\nunknown Pod shop/web", "audit": "\nallow   Pod shop/web"} {
		policies := saved(t, "rule.yaml", `{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: hosts}, spec: {module: unique, mode: `+mode+`,
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]},
  settings: {kind: {apiVersion: v1, kind: Pod}, path: spec.hostname}}}`)
		log := saved(t, "decisions.jsonl", `{"format":"gavel.dev/decision","version":1,"id":"d1","time":"2027-01-04T09:00:12Z","revision":"r1","phase":"validate",`+
			`"admission":{"operation":"CREATE","namespace":"shop","name":"web","kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"object":`+pod+`},`+
			`"decision":{"verdict":"allow","allowed":true,"claims":[{"rule":"hosts","value":"a","advisory":`+strconv.FormatBool(mode == "audit")+`}]}}`)
		explain := []string{"explain", "d1", "-p", policies, "--state", saved(t, "state.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"), log}
		text, asJSON := runCLI(t, explain...).exits(0).says(headline), runCLI(t, append(explain, "-o", "json")...).exits(0)
		if mode == "enforce" {
			text.omits("allow").says("The ledger has the last word")
			asJSON.says(`"ledgerDecides": true`)
		} else {
			text.omits("ledger")
		}
	}
}
