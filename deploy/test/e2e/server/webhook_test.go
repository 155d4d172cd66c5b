package server_test

import (
	"encoding/json"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// Both rules read the ConfigMap, which only the adapter has.
const ownerRules = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: set-owner}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  matchConditions: [{name: unowned, expression: "!('owner' in object.metadata.labels)"}]
  settings:
    lookups: [{name: team, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'team'"}]
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'owner': lookups.team.data.name}}}"}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: own-team}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  settings:
    lookups: [{name: team, kind: {apiVersion: v1, kind: ConfigMap}, byName: "'team'"}]
    validations:
      - expression: object.metadata.labels.owner == lookups.team.data.name
        field: metadata.labels
        messageExpression: "'the owner must be ' + lookups.team.data.name"
`

const teamState = `
apiVersion: v1
kind: Namespace
metadata: {name: default}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: team, namespace: default}
data: {name: retail}
`

func TestAReviewGoesThroughTheAdapterToTheRulesAndBack(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, "-p", harness.Policies(t, ownerRules))
	adapter := harness.Adapter(t, server, "--state", harness.Policies(t, teamState)).WaitReady()
	send := func(path, labels string) (*admissionv1.AdmissionResponse, error) {
		return harness.Review(adapter.Address("webhook"), path, reviewOf("pods", "Pod",
			`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"probe","namespace":"default","labels":{`+labels+`}},"spec":{"containers":[{"name":"app"}]}}`))
	}

	t.Run("a mutation comes back as a patch", func(t *testing.T) {
		// The first mutation reads Kubernetes' schemas, which takes seconds under the race detector.
		got, err := send("/mutate?timeout=30s", `"app":"web"`)
		if err != nil || !got.Allowed || got.PatchType == nil || *got.PatchType != admissionv1.PatchTypeJSONPatch {
			t.Fatalf("got %v, %v", got, err)
		}
		type operation struct{ Op, Path, Value string }
		var patch []operation
		if err := json.Unmarshal(got.Patch, &patch); err != nil || len(patch) != 1 || patch[0] != (operation{"add", "/metadata/labels/owner", "retail"}) {
			t.Errorf("got the patch %s, %v", got.Patch, err)
		}
	})
	t.Run("a valid object is allowed unchanged", func(t *testing.T) {
		for _, path := range []string{"/mutate", "/validate"} {
			if got, err := send(path, `"owner":"retail"`); err != nil || !got.Allowed || got.Patch != nil {
				t.Errorf("%s: got %v, %v", path, got, err)
			}
		}
	})
	t.Run("a denial names the rule, the field and the fact", func(t *testing.T) {
		got, err := send("/validate", `"owner":"someone"`)
		if err != nil || got.Allowed || got.UID != "u1" || !strings.Contains(got.Result.Message, "own-team: metadata.labels: the owner must be retail") {
			t.Errorf("got %v, %v", got, err)
		}
	})
	t.Run("nothing is allowed once the server is gone", func(t *testing.T) {
		server.Kill()
		if _, err := send("/validate?timeout=1s", `"owner":"retail"`); err == nil || !strings.Contains(err.Error(), "Gavel could not judge") {
			t.Errorf("got %v", err)
		}
	})
}
