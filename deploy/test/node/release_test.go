//go:build node

package node_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// version is a release of Gavel.
type version struct{ chart, gavel, tag string }

var (
	current  = version{"../../chart", built("gavel"), "current"}
	previous = version{built("previous/deploy/chart"), built("previous/gavel"), "previous"}
)

func helm(args ...string) []string {
	return slices.Concat([]string{"helm", args[0], release}, args[1:], []string{"--namespace", releaseNamespace})
}

func (v version) image() []string {
	return []string{"--set", "image.repository=localhost/gavel,image.pullPolicy=Never,image.tag=" + v.tag}
}

// policyFile joins files of testdata.
func policyFile(t *testing.T, names ...string) string {
	t.Helper()
	var documents []string
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
		harness.Must(t, err)
		documents = append(documents, string(text))
	}
	return harness.Policies(t, strings.Join(documents, "---\n"))
}

// values are those of docs/upgrade.md. As after a shell's ">", the role is empty if the policies do not load.
func (v version) values(t *testing.T, policies string) []string {
	t.Helper()
	role, err := try(nil, v.gavel, "rbac", "-p", policies)
	if err != nil {
		role = ""
	}
	roleFile := filepath.Join(t.TempDir(), "role.yaml")
	harness.WriteFile(t, roleFile, role)
	return []string{"--set-file", "policies.main=" + policies + ",policyRole=" + roleFile}
}

func (v version) install(t *testing.T, policies string) {
	t.Helper()
	run(t, helm(slices.Concat([]string{"install", v.chart}, v.image(), v.values(t, policies))...)...)
}

func (v version) upgrade(t *testing.T, policies string, flags ...string) (string, error) {
	t.Helper()
	return try(nil, helm(slices.Concat([]string{"upgrade", v.chart, "--reuse-values"}, v.image(), v.values(t, policies), flags)...)...)
}

func (v version) status(flags ...string) (string, error) {
	return try(nil, slices.Concat([]string{v.gavel, "status", "--name", release}, flags)...)
}

func (f *traffic) awaitPolicies(t *testing.T, policies string) {
	t.Helper()
	_, err := current.status("--wait", "--timeout", harness.Timeout.String(), "-p", policies)
	harness.Must(t, err)
	f.enforced.Store(true)
}

func (f *traffic) changePolicies(t *testing.T, policies string) {
	t.Helper()
	_, err := current.upgrade(t, policies)
	harness.Must(t, err)
	f.awaitPolicies(t, policies)
}

// expectSecrets tries often enough to reach each replica. Only the rules in reading.yaml deny Secrets.
func (f *traffic) expectSecrets(t *testing.T, denied bool) {
	t.Helper()
	for range 20 {
		_, err := f.cluster.writer.CoreV1().Secrets(writesNamespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}}, dryRun)
		if denied {
			err = harness.FailsWith(err, "no Secrets here")
		}
		harness.Must(t, err)
	}
}

func (f *traffic) uninstall(t *testing.T) {
	t.Helper()
	f.enforced.Store(false)
	run(t, helm("uninstall")...)
	harness.Await(t, func() error {
		left := run(t, "kubectl", "get", "pods", "-n", releaseNamespace, "-o", "name", "-l", "app.kubernetes.io/component=webhook") +
			run(t, "kubectl", "get", "leases", "-n", releaseNamespace, "-o", "name", "-l", "gavel.dev/installation") +
			run(t, "kubectl", "get", "validatingwebhookconfiguration,mutatingwebhookconfiguration", release, "-o", "name", "--ignore-not-found")
		if left != "" {
			return errors.New("left behind: " + left)
		}
		return nil
	})
}
