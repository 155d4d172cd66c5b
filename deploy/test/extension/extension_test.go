// Package extension_test builds a module outside the repository, by following docs/writing-a-module.md.
package extension_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	fileName  = regexp.MustCompile(`^(?://|#) (\S+)\n`)
)

func TestTheGuideGivesAWorkingBinary(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: it downloads modules and links two programs")
	}
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	guide, err := os.ReadFile(filepath.Join(root, "docs", "writing-a-module.md"))
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range codeBlock.FindAllStringSubmatch(string(guide), -1) {
		if name := fileName.FindStringSubmatch(block[2]); name != nil {
			script.WriteString("cat > " + name[1] + " <<'END'\n" + block[2] + "END\n")
		} else {
			// By its real path, the checkout's packages come from the build cache.
			script.WriteString(strings.ReplaceAll(block[2], "../gavel", "'"+root+"'"))
		}
	}
	folder := t.TempDir()
	follow := exec.CommandContext(t.Context(), "sh", "-e", "-c", script.String())
	follow.Dir = folder
	if output, err := follow.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	check := exec.CommandContext(t.Context(), "./mygavel", "check", "-p", "policy.yaml", "--state", filepath.Join(root, "deploy/examples/state"), "-")
	check.Dir = filepath.Join(folder, "mygavel")
	check.Stdin = strings.NewReader("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4}}")
	output, err := check.CombinedOutput()
	if exit, exited := errors.AsType[*exec.ExitError](err); !exited || exit.ExitCode() != 1 || !strings.Contains(string(output), "must be at most 3") {
		t.Errorf("got %v, want a denial:\n%s", err, output)
	}
}
