package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
)

func TestGatekeepersSuites(t *testing.T) {
	t.Parallel()
	library, module := testcluster.External(t, "conformance/gatekeeper-suites"), gatekeeper.New()
	summary := func(args ...string) string {
		var output strings.Builder
		command.Run(append([]string{"test"}, args...), nil, &output, &output, module)
		return strings.TrimSpace(regexp.MustCompile(`(?m)^(ok|FAIL|     ) .*\n`).ReplaceAllString(output.String(), ""))
	}
	var cases int
	if _, err := fmt.Sscan(summary(library), &cases); err != nil || cases < 206 {
		t.Fatalf("want at least 206 cases; got %s", summary(library))
	}
	inRego, twoEngines := editedCopy(t, library, "template.yaml", dropCEL)
	if twoEngines == 0 {
		t.Error("no template has two engines")
	}
	for engine, folder := range map[string]string{"as written": library, "in Rego": inRego} {
		for _, flag := range []string{"--compiled-cel=true", "--compiled-cel=false"} {
			if got, want := summary(flag, folder), fmt.Sprintf("%d cases: %[1]d passed, 0 failed", cases); got != want {
				t.Errorf("%s, %s: %s, want %s", engine, flag, got, want)
			}
		}
		flipped, _ := editedCopy(t, folder, "suite.yaml", flipEachAssertion)
		if got := summary(flipped); !strings.Contains(got, " cases: 0 passed, ") || strings.Contains(got, "error") {
			t.Errorf("%s, flipped: %s, want every case to fail", engine, got)
		}
	}
}

// editedCopy edits each file that has the name, and counts those that changed.
func editedCopy(t *testing.T, source, name string, edit func(document map[string]any) bool) (folder string, changed int) {
	folder = t.TempDir()
	harness.Must(t, os.CopyFS(folder, os.DirFS(source)), filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != name {
			return err
		}
		text, err := os.ReadFile(path)
		var document map[string]any
		if harness.Must(t, err, yaml.Unmarshal(text, &document)); !edit(document) {
			return nil
		}
		changed++
		if text, err = yaml.Marshal(document); err != nil {
			return err
		}
		return os.WriteFile(path, text, 0o600)
	}))
	return folder, changed
}

func mapsAt(parent map[string]any, keys ...string) (items []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, keys...)
	list, _ := value.([]any)
	for _, item := range list {
		items = append(items, item.(map[string]any))
	}
	return items
}

func dropCEL(template map[string]any) bool {
	target := mapsAt(template, "spec", "targets")[0]
	code := mapsAt(target, "code")
	target["code"] = slices.DeleteFunc(code, func(entry map[string]any) bool { return entry["engine"] != "Rego" })
	return len(code) > 1
}

// flipEachAssertion makes a case of the opposite of each assertion.
func flipEachAssertion(suite map[string]any) bool {
	for _, test := range mapsAt(suite, "tests") {
		var cases []map[string]any
		for _, original := range mapsAt(test, "cases") {
			for _, assertion := range mapsAt(original, "assertions") {
				expectsNone := slices.Contains([]string{"false", "no", "0"}, fmt.Sprint(assertion["violations"]))
				assertion["violations"] = map[bool]string{true: "yes", false: "no"}[expectsNone]
				cases = append(cases, map[string]any{"name": original["name"], "object": original["object"], "inventory": original["inventory"], "assertions": []any{assertion}})
			}
		}
		test["cases"] = cases
	}
	return true
}
