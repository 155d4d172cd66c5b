// Package harness runs real gavel processes for end-to-end tests and benchmarks.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const mainPackage = "./deploy/cmd/gavel"

// Binary returns the path of gavel: GAVEL_BINARY, or else one built from this checkout,
// with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// RaceEnabled reports whether the test was built with -race.
func RaceEnabled() bool {
	build, known := debug.ReadBuildInfo()
	return known && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("GAVEL_BINARY"); path != "" {
		_, err := os.Stat(path)
		return path, err
	}
	module, err := runGo(".", "env", "GOMOD")
	if err != nil {
		return "", err
	}
	root := filepath.Dir(module)
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	return build(root)
})

// dependOnSources keeps "go test" from giving a cached pass after gavel has changed. It does not see what a
// child process reads, but it runs a test again when a file or folder that the test itself looked at has changed.
func dependOnSources(root string) error {
	const ownSources = `{{if and .Module .Module.Main}}{{println .Module.GoMod}}{{println .Dir}}` +
		`{{range .GoFiles}}{{printf "%s/%s\n" $.Dir .}}{{end}}{{range .EmbedFiles}}{{printf "%s/%s\n" $.Dir .}}{{end}}{{end}}`
	paths, err := runGo(root, "list", "-buildvcs=false", "-deps", "-f", ownSources, mainPackage)
	if err != nil {
		return err
	}
	for path := range strings.SplitSeq(paths, "\n") {
		if _, err := os.Stat(path); err != nil {
			return err
		}
	}
	return nil
}

// build writes to the same path for each package of one checkout, so that only the first has to link.
func build(root string) (string, error) {
	path := filepath.Join(root, "bin", "test", "gavel")
	if RaceEnabled() {
		path = filepath.Join(root, "bin", "test-race", "gavel")
	}
	// The linker may write its output in place, so packages take turns.
	lock, err := os.Open(filepath.Join(root, mainPackage))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	_, err = runGo(root, "build", "-buildvcs=false", "-ldflags=-s -w", fmt.Sprint("-race=", RaceEnabled()), "-o", path, mainPackage)
	return path, err
}

func runGo(dir string, args ...string) (string, error) {
	var stderr strings.Builder
	command := exec.Command("go", args...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
