// Package harness runs real gavel processes for end-to-end tests and benchmarks.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because several packages test at once.
const Patience = 2 * time.Minute

// The path is the same for each package of one checkout, so that only the first has to link.
var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("GAVEL_BINARY"); path != "" {
		return path, nil
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	path := filepath.Join(root, "bin", "test", "gavel")
	// The linker may write its output in place, so packages take turns.
	lock, err := os.Open(filepath.Join(root, "deploy", "cmd", "gavel"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	compile := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./deploy/cmd/gavel")
	compile.Dir = root
	if output, err := compile.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gavel: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of gavel: GAVEL_BINARY, or else one built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs gavel to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	binary := Binary(t)
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, binary, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("gavel %s: %v\n%s", strings.Join(args, " "), err, &stderr)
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
