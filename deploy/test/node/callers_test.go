//go:build node

package node_test

import (
	"bufio"
	"encoding/base64"
	"os/exec"
	"regexp"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// askAsCI follows docs/callers.md, and expects a denial.
func askAsCI(t *testing.T, manifest, denial string) {
	t.Helper()
	run(t, "kubectl", "create", "serviceaccount", "ci", "-n", writesNamespace)
	run(t, "kubectl", "create", "rolebinding", "ci", "-n", writesNamespace, "--clusterrole", release+"-caller", "--serviceaccount", writesNamespace+":ci")
	token := run(t, "kubectl", "create", "token", "ci", "-n", writesNamespace, "--audience", "gavel")
	ca, err := base64.StdEncoding.DecodeString(run(t, "kubectl", "get", "validatingwebhookconfiguration", release, "-o", "jsonpath={.webhooks[0].clientConfig.caBundle}"))
	harness.Must(t, err)

	forward := exec.CommandContext(t.Context(), "kubectl", "port-forward", "-n", releaseNamespace, "service/"+release+"-decide", ":443")
	output, err := forward.StdoutPipe()
	harness.Must(t, err, forward.Start())
	t.Cleanup(func() { _ = forward.Wait() })
	line, err := bufio.NewReader(output).ReadString('\n')
	harness.Must(t, err)
	_, err = try(nil, current.gavel, "check", "--server", regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line), "--server-name", release+"-decide."+releaseNamespace+".svc",
		"--server-ca", harness.Policies(t, string(ca)), "--server-token-file", harness.Policies(t, token), harness.Policies(t, manifest))
	harness.Must(t, harness.FailsWith(err, "exit status 1", denial))
}
