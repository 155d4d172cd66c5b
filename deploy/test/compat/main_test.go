// Package compat_test opens what a released Gavel wrote or accepted. See testdata/820d8d1/README.md.
package compat_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/clusterquota"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/rules/service"
	"github.com/gavel-policy/gavel/rules/statefulset"
	"github.com/gavel-policy/gavel/rules/tidbpartition"
	"github.com/gavel-policy/gavel/rules/unique"
	"github.com/gavel-policy/gavel/rules/volumesnapshot"
)

const (
	frozen = "testdata/820d8d1"
	// runAsGavel makes the test binary act as that release's main package, built on today's packages.
	runAsGavel = "GAVEL_COMPAT_MAIN"
)

func modules() []rules.Module {
	return []rules.Module{
		cel.New(), clusterquota.New(), podsecurity.New(), service.New(),
		statefulset.New(), tidbpartition.New(), unique.New(), volumesnapshot.New(),
	}
}

func TestMain(m *testing.M) {
	if os.Getenv(runAsGavel) != "" {
		command.Main(modules()...)
	}
	m.Run()
}

// gavel runs a command line among the frozen files, and checks its exit code and parts of its output.
func gavel(t *testing.T, arguments, stdin string, exit int, parts ...string) {
	t.Helper()
	// Copying also shows the files to the test cache, which cannot see what a child process opens.
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(frozen)))
	self, err := os.Executable()
	must(t, err)
	run := exec.CommandContext(t.Context(), self, strings.Fields(arguments)...)
	run.Dir, run.Env, run.Stdin = dir, append(os.Environ(), runAsGavel+"=1"), strings.NewReader(stdin)
	output, err := run.CombinedOutput()
	if run.ProcessState.ExitCode() != exit {
		t.Fatalf("gavel %s: %v, want exit code %d\n%s", arguments, err, exit, output)
	}
	for _, part := range parts {
		if !strings.Contains(string(output), part) {
			t.Errorf("gavel %s does not say %q:\n%s", arguments, part, output)
		}
	}
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(frozen, name))
	must(t, err)
	return text
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("%s (-want +got):\n%s", what, difference)
	}
}
