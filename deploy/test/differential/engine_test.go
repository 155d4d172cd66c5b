package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/rules/service"
	"github.com/gavel-policy/gavel/rules/statefulset"
	"github.com/gavel-policy/gavel/rules/tidbpartition"
	"github.com/gavel-policy/gavel/rules/volumesnapshot"
	"github.com/gavel-policy/gavel/server"
)

func rule(module, settings string) string {
	return fmt.Sprintf("apiVersion: gavel.dev/v1\nkind: Rule\nmetadata: {name: it}\nspec:\n  module: %s\n  settings: %s\n", module, cmp.Or(settings, "{}"))
}

func load(t *testing.T, policies string) (*server.Server, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "policies.yaml")
	if err := os.WriteFile(file, []byte(policies), 0o600); err != nil {
		t.Fatal(err)
	}
	return server.New(server.Options{
		Policies: []string{file},
		Modules:  []rules.Module{tidbpartition.New(), volumesnapshot.New(), service.New(), statefulset.New(), podsecurity.New()},
	})
}

func newServer(t *testing.T, policies string) *server.Server {
	t.Helper()
	engine, err := load(t, policies)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func (c testCase) state() *facts.Files {
	files := facts.NewFiles()
	for _, object := range c.Facts {
		must(files, files.Add(object))
	}
	return files
}

func (c testCase) decide(t *testing.T, decider gavel.Decider, phase gavelv1.Phase) *gavelv1.Decision {
	t.Helper()
	request := &gavelv1.DecideRequest{Admission: must(review.Parse(c.review())).Admission, Phase: phase}
	result, err := gavel.NewClient(decider, c.state()).Decide(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return result.Decision
}

// mutated is the case's object after the decision's patch.
func (c testCase) mutated(decision *gavelv1.Decision) json.RawMessage {
	if decision.GetJsonPatch() == "" {
		return c.Object
	}
	return must(must(jsonpatch.DecodePatch([]byte(decision.GetJsonPatch()))).Apply(c.Object))
}

// findings lists as "field code" those that have the action, or with ACTION_UNSPECIFIED, that have none.
func findings(decision *gavelv1.Decision, action gavelv1.Action) (texts []string) {
	for _, finding := range decision.GetFindings() {
		excused := action == gavelv1.Action_ACTION_UNSPECIFIED && len(finding.GetActions()) == 0
		if !excused && !slices.Contains(finding.GetActions(), action) {
			continue
		}
		if finding.GetFailed() {
			texts = append(texts, "failed")
		} else {
			texts = append(texts, finding.GetField()+" "+finding.GetCode())
		}
	}
	return asSet(texts)
}

func asSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func expectSet(t *testing.T, what string, got, want []string) {
	t.Helper()
	if got, want := asSet(got), asSet(want); !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}
