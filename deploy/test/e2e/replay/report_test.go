// Package replay_test records decisions with real processes, and explains and replays them.
package replay_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// report is what users' scripts read of gavel replay -o json.
type report struct {
	Records, Unchanged int
	Groups             []struct {
		Change, Rule string
		Workloads    []struct{ Kind, Namespace, Name, ID, Detail string }
	}
	Unseen           []struct{ Resource string }
	UnusedExceptions []string
	Skipped          struct{ UnreadableLines, OtherAuditEvents, OlderRecords int }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// run runs gavel, and expects an exit code and some texts in its output.
func run(t testing.TB, exitCode int, args []string, texts ...string) harness.Result {
	t.Helper()
	result := harness.Run(t, args...)
	if result.ExitCode != exitCode {
		t.Fatalf("gavel %v: exit code %d, want %d\n%s%s", args, result.ExitCode, exitCode, result.Stdout, result.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stdout+result.Stderr, text) {
			t.Errorf("gavel %v: %q is not in\n%s%s", args, text, result.Stdout, result.Stderr)
		}
	}
	return result
}

func replay(t testing.TB, exitCode int, policies string, args ...string) (replayed report) {
	t.Helper()
	result := run(t, exitCode, slices.Concat([]string{"replay", "-o", "json", "-p", harness.Policies(t, policies)}, args))
	must(t, json.Unmarshal([]byte(result.Stdout), &replayed))
	return replayed
}

// expect compares all that differs in a namespace with lines such as "denied images Pod web".
func (r report) expect(t testing.TB, namespace string, want ...string) report {
	t.Helper()
	var got []string
	for _, group := range r.Groups {
		for _, workload := range group.Workloads {
			if workload.Namespace == namespace {
				got = append(got, fmt.Sprint(group.Change, " ", group.Rule, " ", workload.Kind, " ", workload.Name))
			}
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("differences (-want +got):\n%s\n%+v", diff, r.Groups)
	}
	return r
}

// edited replaces texts that must be there.
func edited(t testing.TB, policies string, pairs ...string) string {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(policies, pair[0]) {
			t.Fatalf("the policies lack %q", pair[0])
		}
		policies = strings.Replace(policies, pair[0], pair[1], 1)
	}
	return policies
}

// rule is a cel Rule on a resource of the core group.
func rule(name, resource, operations, settings string) string {
	return fmt.Sprintf(`
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: %s}
spec:
  module: cel
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: [%s]}]}
  settings: %s
`, name, resource, operations, settings)
}

func validation(expression string) string {
	return fmt.Sprintf("{validations: [{expression: %q}]}", expression)
}

func labelling(key string) string {
	return fmt.Sprintf(`{mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'%s': 'yes'}}]"}}]}`, key)
}

var noLatest = rule("no-latest", "pods", "CREATE", validation("!object.spec.containers[0].image.endsWith(':latest')"))
