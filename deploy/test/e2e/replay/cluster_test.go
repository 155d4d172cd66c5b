package replay_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const (
	strongPassword = "Zq81xK-correct-horse-Vb27"
	weakPassword   = "Jw40-hunter2"

	auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: Metadata, resources: [{group: "", resources: [configmaps]}]}
  - {level: RequestResponse, resources: [{group: "", resources: [pods, secrets]}]}
`
	state = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: shop}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: registries, namespace: shop}, data: {allowed: registry.example.com/, next: registry.example.com/web}}
`
	quota = `
apiVersion: gavel.dev/v1
kind: ClusterResourceQuota
metadata: {name: shop}
spec: {selector: {labels: {matchLabels: {team: shop}}}, quota: {hard: {pods: "50"}}}
`
	webPod = `generateName: web-5d4f8-, labels: {pod-template-hash: 5d4f8},
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d4f8, uid: "1", controller: true}]`
)

// recording is the logs of one run against a real API server.
type recording struct {
	policies, decisions, audit string
	// deniedID is the id that kubectl showed for a denied pod.
	deniedID string
}

func record(t *testing.T) recording {
	dir := t.TempDir()
	r := recording{decisions: filepath.Join(dir, "decisions.jsonl"), audit: filepath.Join(dir, "audit.log"), policies: read(t, "testdata/policies.yaml")}
	cluster := testcluster.New(t, testcluster.Options{CRDPaths: []string{"../../../chart/crds"}, APIServerFlags: map[string]string{
		"audit-policy-file": harness.Policies(t, auditPolicy), "audit-log-path": r.audit,
	}})
	eventually := func(check func() error) {
		t.Helper()
		testcluster.Eventually(t, harness.Timeout, check)
	}
	create := func(metadata, image string, flags ...string) (string, error) {
		return cluster.Kubectl(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: shop, %s}, spec: {containers: [{name: app, image: %q}]}}", metadata, image),
			append([]string{"create", "-f", "-"}, flags...)...)
	}
	secret := func(name, password string) error {
		return cluster.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: shop}, stringData: {password: %s}}", name, password))
	}
	must(t, cluster.Apply("---"+state+"---"+quota))

	installed := harness.Install(t, cluster, r.policies)
	server := harness.Serve(t, "-p", installed.Policies, "--reload-interval", "50ms", "--decision-log", r.decisions)
	installed.StartAdapter(server)
	eventually(func() error {
		_, err := create("name: rogue", "docker.io/rogue:1", "--dry-run=server")
		found := regexp.MustCompile(`request: images.*\s+\(decision ([0-9a-f]+)`).FindStringSubmatch(fmt.Sprint(err))
		if found == nil || strings.Contains(err.Error(), "stamp") || strings.Contains(err.Error(), "quota") {
			return fmt.Errorf("not yet denied for its image alone: %w", err)
		}
		r.deniedID = found[1]
		return nil
	})
	for _, pod := range [][2]string{
		{webPod, "registry.example.com/web:latest"}, {webPod, "registry.example.com/web:latest"},
		{"name: db", "registry.example.com/db:16"}, {"name: agent, labels: {app: vendor}", "vendor.example.org/agent:2"},
	} {
		_, err := create(pod[0], pod[1])
		must(t, err)
	}
	must(t, secret("strong", strongPassword))
	must(t, secret("strong", strongPassword+"-2"))
	if secret("weak", weakPassword) == nil {
		t.Fatal("the weak password was admitted")
	}
	_, err := cluster.Kubectl("", "label", "pod", "db", "-n", "shop", "tier=data")
	must(t, err)

	// The exception ends while the log is being written, so each record must be replayed at its own time.
	r.policies = edited(t, r.policies, "2998-01-01T00:00:00Z", time.Now().Add(3*time.Second).UTC().Format(time.RFC3339Nano))
	harness.WriteFile(t, installed.Policies, r.policies)
	eventually(func() error {
		if server.Metric("gavel_policy_reloads_total") == 0 {
			return errors.New("the policies have not been reloaded")
		}
		if _, err := create("name: late, labels: {app: trial}", "vendor.example.org/agent:2", "--dry-run=server"); err == nil {
			return errors.New("the exception still holds")
		}
		return nil
	})
	server.Stop()
	return r
}

func TestRecordedInACluster(t *testing.T) {
	t.Parallel()
	r := record(t)
	log := read(t, r.decisions)
	t.Run("the log has lookups, quota and mutation, and no Secret", func(t *testing.T) {
		for _, text := range []string{`"name":"registries"`, `"charges":`, `"patch":`, `"exception":"vendor"`, `"redacted":["object","oldObject"]`, "[redacted] is too short"} {
			if !strings.Contains(log, text) {
				t.Errorf("the log lacks %s", text)
			}
		}
		expectNoSecret(t, log)
	})
	t.Run("replay", func(t *testing.T) { testReplay(t, r) })
	t.Run("explain", func(t *testing.T) { testExplain(t, r, log) })
	t.Run("audit log", func(t *testing.T) { testAuditLog(t, r) })
}

func expectNoSecret(t *testing.T, text string) {
	t.Helper()
	for _, password := range []string{strongPassword, weakPassword} {
		for _, spelling := range []string{password, base64.StdEncoding.EncodeToString([]byte(password))} {
			for at := range len(spelling) - 7 {
				if strings.Contains(text, spelling[at:at+8]) {
					t.Fatalf("part of %s leaked", spelling)
				}
			}
		}
	}
}

// withoutRetriedPods leaves out the pods that were sent again and again, until the cluster had caught up.
func (r report) withoutRetriedPods() report {
	for i := range r.Groups {
		group := &r.Groups[i]
		for j := range group.Workloads {
			if workload := &group.Workloads[j]; workload.Name == "late" || workload.Name == "rogue" {
				workload.Namespace = ""
			}
		}
	}
	return r
}

func forEachPod(change string) []string {
	return []string{change + " Deployment web", change + " Pod db", change + " Pod agent"}
}

func testReplay(t *testing.T, r recording) {
	check := func(name string, exitCode int, policies string, flags []string, want ...string) {
		t.Run(name, func(t *testing.T) {
			replay(t, exitCode, policies, append(flags, r.decisions)...).withoutRetriedPods().expect(t, "shop", want...)
		})
	}
	if same := replay(t, 0, r.policies, "--fail-on", "denied,allowed,patched,warned,unknown", r.decisions); same.Records < 12 || same.Unchanged != same.Records {
		t.Errorf("the same policies gave %+v", same)
	}
	check("a tightened set", 1, r.policies+noLatest, nil, "denied no-latest Deployment web")
	check("after the exception", 1, r.policies, []string{"--now", "2999-01-01"},
		"denied images Pod agent",
		// Recorded findings say nothing of another time.
		"unknown passwords Secret strong", "unknown passwords Secret weak", "unknown quota Secret strong", "unknown quota Secret weak")
	check("a rule on redacted data", 2, edited(t, r.policies, ">= 32", ">= 4"), []string{"--fail-on", "unknown"},
		"unknown passwords Secret strong", "unknown passwords Secret weak")
	check("a changed mutation", 0, edited(t, r.policies, "+ 'x'", "+ 'y'"), nil, forEachPod("patched stamp")...)
	check("a mutation that validation relies on", 1, edited(t, r.policies, "+ 'x'", "+ 'xx'"), nil,
		slices.Concat(forEachPod("patched stamp"), forEachPod("denied stamped"))...)

	wider := edited(t, r.policies, "[data.allowed]", "[data.next]", "data.allowed", "data.next")
	check("a field that was not recorded", 0, wider, nil, "unknown images Deployment web", "unknown images Pod db")
	check("the state supplies it", 1, wider, []string{"--state", harness.Policies(t, "---"+state)}, "denied images Pod db")

	loosened := replay(t, 1, edited(t, r.policies, "c.image.startsWith(", "true || c.image.startsWith(")+rule("services", "services", "DELETE", validation("true")),
		"--fail-on", "allowed", r.decisions).expect(t, "shop", "allowed images Pod rogue", "allowed images Pod late")
	if !slices.Equal(loosened.UnusedExceptions, []string{"trial", "vendor"}) || !strings.Contains(fmt.Sprint(loosened.Unseen), "{services}") {
		t.Errorf("unused exceptions %v, unseen %v", loosened.UnusedExceptions, loosened.Unseen)
	}
	tightened := harness.Policies(t, r.policies+noLatest)
	run(t, 1, []string{"replay", "-p", tightened, r.decisions}, "newly denied: no-latest (2 records)", "Deployment shop/web")
	run(t, 0, []string{"replay", "-p", tightened, "--fail-on", "none", "-o", "markdown", r.decisions}, "| `Deployment shop/web` | 2 |")
}

func testExplain(t *testing.T, r recording, log string) {
	policies, tests := harness.Policies(t, r.policies), t.TempDir()
	run(t, 0, []string{"explain", r.deniedID, "-p", policies, r.decisions},
		"Pod shop/rogue", "docker.io/rogue:1", "found shop/registries", "exception vendor does not apply", "passwords: no resource rule matches")
	run(t, 2, []string{"explain", "0123456789ab", "-p", policies, r.decisions}, "no decision")

	features := []string{r.deniedID, `"patch":`, `"charges":`, `"exception":"vendor"`, "is too short"}
	for _, feature := range features {
		line := regexp.MustCompile(`(?m)^.*` + regexp.QuoteMeta(feature) + `.*$`).FindString(log)
		id := regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(line)[1]
		own := filepath.Join(tests, fmt.Sprint(slices.Index(features, feature)))
		if result := run(t, 0, []string{"explain", id, "-p", policies, "--to-test", own, r.decisions}); strings.Contains(result.Stderr, "warning") {
			t.Errorf("%s: %s", feature, result.Stderr)
		}
	}
	run(t, 0, []string{"test", tests}, "5 passed")
	run(t, 1, []string{"test", "-p", harness.Policies(t, edited(t, r.policies, "+ 'x'", "+ 'y'")), tests})
}

func testAuditLog(t *testing.T, r recording) {
	proposed := noLatest +
		rule("frozen", "pods", "UPDATE", validation("object.metadata.labels == oldObject.metadata.labels")) +
		rule("small", "configmaps", "CREATE", validation("true")) +
		rule("rotated", "secrets", "CREATE", `{validations: [{expression: "false", messageExpression: "object.data.password + ' is old'"}]}`)
	replayed := replay(t, 1, proposed, r.audit).expect(t, "shop",
		"denied no-latest Deployment web", "denied rotated Secret strong", "unknown frozen Pod db", "unknown small ConfigMap registries",
		"allowed validate.gavel.dev Pod rogue", "allowed validate.gavel.dev Pod late")
	if replayed.Skipped.UnreadableLines > 0 || replayed.Skipped.OtherAuditEvents == 0 {
		t.Errorf("skipped %+v", replayed.Skipped)
	}
	expectNoSecret(t, fmt.Sprint(replayed))

	policies, tests := harness.Policies(t, proposed), t.TempDir()
	run(t, 0, []string{"explain", replayed.Groups[0].Workloads[0].ID, "-p", policies, "--to-test", tests, r.audit}, "from an audit log", "expects deny")
	run(t, 0, []string{"test", tests})
	refused := run(t, 2, []string{"explain", replayed.Groups[1].Workloads[0].ID, "-p", policies, "--to-test", tests, r.audit}, "cannot write a test")
	expectNoSecret(t, refused.Stdout)
}
