package moduletest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

// Rule is a Rule of the module, named "it", with settings in JSON or one line of YAML.
func Rule(module rules.Module, settings string) string {
	return fmt.Sprintf("apiVersion: gavel.dev/v1\nkind: Rule\nmetadata: {name: it}\nspec:\n  module: %s\n  settings: %s\n", module.Name(), cmp.Or(settings, "{}"))
}

// NewServer loads one Rule of the module.
func NewServer(t testing.TB, module rules.Module, settings string) *server.Server {
	t.Helper()
	return servertest.New(t, Rule(module, settings), module)
}

// EachCase runs a subtest for each case of each file in a folder.
func EachCase(t *testing.T, folder string, run func(*testing.T, Case)) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(folder, "*"))
	if len(files) == 0 {
		t.Fatalf("%s has no files: %v", folder, err)
	}
	for _, file := range files {
		for _, c := range ReadCases(t, file) {
			t.Run(filepath.Base(file)+"/"+c.Name, func(t *testing.T) { run(t, c) })
		}
	}
}

// Run checks the module against every case in testdata.
func Run(t *testing.T, module rules.Module) {
	t.Helper()
	EachCase(t, "testdata", func(t *testing.T, c Case) {
		engine := NewServer(t, module, string(c.Options))
		result := c.Decide(t, engine, gavelv1.Phase_PHASE_UNSPECIFIED)
		c.ExpectFindings(t, result)
		expectListedCodes(t, module, string(c.Options), result)
		c.expectMutation(t, result)
		// A direct caller may validate what nothing has mutated.
		c.Validate(t, engine)

		c.Object = []byte(result.Object)
		if again := c.Decide(t, engine, gavelv1.Phase_PHASE_MUTATE).Decision.GetJsonPatch(); again != "" {
			t.Errorf("mutating the result changes it again: %s", again)
		}
	})
}

// expectListedCodes holds findings against the rule's Codes, by way of an Exception that names them.
func expectListedCodes(t *testing.T, module rules.Module, settings string, result servertest.Result) {
	t.Helper()
	var codes []string
	for _, finding := range result.Decision.GetFindings() {
		codes = append(codes, finding.GetCode())
	}
	if len(codes) == 0 {
		return
	}
	exception := fmt.Sprintf("---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: e}, spec: {rules: [it], codes: [%s]}}", strings.Join(codes, ", "))
	for _, problem := range server.Lint(servertest.Options(t, Rule(module, settings)+exception, module), time.Time{}) {
		if !problem.Warning || strings.HasPrefix(problem.Field, "spec.codes") {
			t.Error(problem)
		}
	}
}

// Validate checks the findings of validation alone.
func (c Case) Validate(t testing.TB, engine *server.Server) {
	t.Helper()
	c.ExpectFindings(t, c.Decide(t, engine, gavelv1.Phase_PHASE_VALIDATE))
}

// ExpectRefused checks that a Rule with each of the settings fails to load, with an error that has the text given for it.
func ExpectRefused(t *testing.T, module rules.Module, errorsBySettings map[string]string) {
	t.Helper()
	for settings, want := range errorsBySettings {
		if _, err := server.New(servertest.Options(t, Rule(module, settings), module)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", settings, err, want)
		}
	}
}
