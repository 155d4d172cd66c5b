//go:build node

package node_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// The image is loaded and not pushed, and the release has the test's name.
func TestTheReadmeEndsInADenial(t *testing.T) {
	prepare(t, "current.tar")
	readme, err := os.ReadFile("../../../README.md")
	harness.Must(t, err)
	script := strings.NewReplacer(
		"helm install gavel", "helm install "+release,
		"gavel-system", releaseNamespace,
		"--set image.repository=REGISTRY/gavel", strings.Join(current.image(), " "),
		"bin/gavel status", current.gavel+" status --name "+release,
	).Replace(string(regexp.MustCompile("(?s)helm install[^`]*").Find(readme)))
	t.Cleanup(func() { run(t, "kubectl", "delete", "namespace", "gavel-demo", "--ignore-not-found") })

	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Dir = "../../.."
	if output, err := shell.CombinedOutput(); err == nil || !strings.Contains(string(output), "denied the request: no-latest-tag") {
		t.Errorf("%s\ngave %v:\n%s", script, err, output)
	}
}
