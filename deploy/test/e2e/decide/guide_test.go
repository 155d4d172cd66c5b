package decide_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// testGuide runs the commands of the guide as they are written.
func (g *installed) testGuide(t *testing.T) {
	const guide = "docs/callers.md"
	source, err := filepath.Abs("../../../..")
	harness.Must(t, err)
	grpcurl, err := exec.LookPath("grpcurl")
	harness.Must(t, err)
	folder := t.TempDir()
	harness.WriteFile(t, filepath.Join(folder, "pod.json"), harness.Blocks(t, guide, "json")[0])
	// The Python that has grpcio-tools is installed beside grpcurl.
	path := strings.Join([]string{filepath.Dir(harness.Binary(t)), filepath.Dir(grpcurl), os.Getenv("KUBEBUILDER_ASSETS"), os.Getenv("PATH")}, ":")
	scripts := harness.Blocks(t, guide, "sh")
	for _, start := range []string{"kubectl ", "grpcurl ", "gavel check ", "go run ", "python "} {
		at := slices.IndexFunc(scripts, func(script string) bool { return strings.HasPrefix(script, start) })
		if at < 0 {
			t.Fatalf("the guide has no %s", start)
		}
		command := exec.CommandContext(t.Context(), "bash", "-ec", scripts[at])
		command.Dir, command.Env = folder, append(os.Environ(), "PATH="+path, "KUBECONFIG="+g.cluster.Kubeconfig, "GAVEL="+g.address, "SOURCE="+source, "GOFLAGS=-buildvcs=false")
		output, err := command.CombinedOutput()
		denied := strings.Contains(strings.ToLower(string(output)), "deny") && strings.Contains(string(output), "pin the tag")
		if start == "kubectl " && err != nil || start != "kubectl " && !denied {
			t.Errorf("%s\ngave %v: %s", scripts[at], err, output)
		}
	}
}
