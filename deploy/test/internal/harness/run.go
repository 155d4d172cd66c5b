package harness

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Timeout bounds every wait. It is long because several packages test at once.
const Timeout = 2 * time.Minute

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs gavel to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	binary := Binary(t)
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, binary, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("gavel %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	if strings.Contains(stderr.String(), raceReport) {
		t.Errorf("gavel %s has a data race:\n%s", strings.Join(args, " "), &stderr)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// WriteFile replaces a file in one step, so that a process never reads half of it.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	unfinished := path + ".tmp"
	if err := errors.Join(os.WriteFile(unfinished, []byte(content), 0o600), os.Rename(unfinished, path)); err != nil {
		t.Fatal(err)
	}
}

// Policies writes a policy file in a folder of its own, and returns the file's path.
func Policies(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policies.yaml")
	WriteFile(t, path, content)
	return path
}
