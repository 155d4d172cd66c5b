package install_test

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const (
	policies = "testdata/policies.yaml"
	mouseCRD = "testdata/crd.yaml"

	state = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: retail}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {word: cheese}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: private, namespace: shop}}
- {apiVersion: example.com/v1, kind: Mouse, metadata: {name: elder, namespace: shop, labels: {role: param}}}
- apiVersion: gavel.dev/v1
  kind: ClusterResourceQuota
  metadata: {name: retail}
  spec: {selector: {labels: {matchLabels: {team: retail}}}, quota: {hard: {configmaps: "3"}}}`
)

// creation is the review of a new object in the namespace shop.
func creation(group, kind, resource, name, spec string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",
"kind":{"group":%[1]q,"version":"v1","kind":%[2]q},"resource":{"group":%[1]q,"version":"v1","resource":%[3]q},
"namespace":"shop","name":%[4]q,"userInfo":{"username":"ann","groups":["system:masters"]},
"object":{"apiVersion":%[6]q,"kind":%[2]q,"metadata":{"namespace":"shop","name":%[4]q,"uid":%[4]q},"spec":%[5]s}}}`,
		group, kind, resource, name, spec, path.Join(group, "v1"))
}

// startUnderRole starts an adapter as a new account, which is bound to the printed role alone.
func startUnderRole(t *testing.T, cluster *testcluster.Cluster, account, policies string) *harness.Process {
	t.Helper()
	role := harness.Run(t, "rbac", "-p", policies, "--state", mouseCRD, "--name", account)
	if role.ExitCode != 0 || role.Stderr != "" {
		t.Fatalf("gavel rbac: %+v", role)
	}
	if err := cluster.Apply(role.Stdout); err != nil {
		t.Fatal(err)
	}
	if _, err := cluster.Kubectl("", "create", "clusterrolebinding", account, "--clusterrole", account, "--serviceaccount", "default:"+account); err != nil {
		t.Fatal(err)
	}
	kubeconfig, err := cluster.ServiceAccountKubeconfig("default", account)
	if err != nil {
		t.Fatal(err)
	}
	// Given a certificate, the adapter needs no Secret of its own.
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "tls.crt"), string(certificate))
	harness.WriteFile(t, filepath.Join(dir, "tls.key"), string(key))
	return harness.Adapter(t, harness.Serve(t, "-p", policies), "--kubeconfig", kubeconfig, "--cert-dir", dir).WaitReady()
}

func TestThePrintedRole(t *testing.T) {
	cluster := shared.Get(t)
	onCRDs := func(args ...string) error {
		_, err := cluster.Kubectl("", append(args, "-f", mouseCRD, "-f", chart+"/crds")...)
		return err
	}
	harness.Must(t, onCRDs("apply"))
	t.Cleanup(func() { harness.Must(t, onCRDs("delete")) })
	// A CRD is served a moment after it is stored.
	harness.Await(t, func() error { return cluster.Apply(state) })
	t.Run("is enough for every kind of read, and no more", func(t *testing.T) { testReads(t, cluster) })
	t.Run("is enough for the ledger", func(t *testing.T) { testLedger(t, cluster) })
}

func testReads(t *testing.T, cluster *testcluster.Cluster) {
	adapter := startUnderRole(t, cluster, "reader", policies)
	address, review := adapter.Address("webhook"), creation("example.com", "Mouse", "mice", "young", "{}")

	mutated, err := harness.Review(address, "/mutate", review)
	if err != nil || !strings.Contains(string(mutated.Patch), "grey") {
		t.Errorf("got %v, %v; want a patch", mutated, err)
	}
	judged, err := harness.Review(address, "/validate", review)
	if err != nil || judged.Allowed {
		t.Fatalf("got %v, %v; want a denial", judged, err)
	}
	for _, want := range []string{"named: cheese", "namespace: retail", "access: granted", "selected: elder"} {
		if !strings.Contains(judged.Result.Message, want) {
			t.Errorf("%q is not in: %s", want, judged.Result.Message)
		}
	}
	testcluster.Eventually(t, harness.Timeout, func() error {
		if synced, all := adapter.Metric("gavel_caches", `state="synced"`), adapter.Metric("gavel_caches"); synced == 0 || synced != all {
			return fmt.Errorf("%v of %v caches are synchronized", synced, all)
		}
		return nil
	})
	if refused := adapter.Metric("gavel_fact_lookups_total", `result="forbidden"`); refused > 0 {
		t.Errorf("%v lookups were refused", refused)
	}

	for _, beyond := range []string{"get configmap private", "get configmaps", "get secrets", "get mouse elder", "delete configmap limits"} {
		_, err := cluster.Kubectl("", append(strings.Fields(beyond), "--namespace=shop", "--as=system:serviceaccount:default:reader")...)
		if err == nil || !strings.Contains(err.Error(), "forbidden") {
			t.Errorf("kubectl %s: got %v, want it forbidden", beyond, err)
		}
	}
}

// None of these objects is stored, so only the ledger's own writes can refuse the second of each pair.
func testLedger(t *testing.T, cluster *testcluster.Cluster) {
	adapter := startUnderRole(t, cluster, "ledger", "testdata/ledger.yaml")
	expect := func(review []byte, denial string) {
		t.Helper()
		testcluster.Eventually(t, 30*time.Second, func() error {
			judged, err := harness.Review(adapter.Address("webhook"), "/validate", review)
			if err == nil && (judged.Allowed != (denial == "") || !judged.Allowed && !strings.Contains(judged.Result.Message, denial)) {
				err = fmt.Errorf("got %v, want the denial %q", judged, denial)
			}
			return err
		})
	}
	expect(creation("", "ConfigMap", "configmaps", "third", "{}"), "")
	expect(creation("", "ConfigMap", "configmaps", "fourth", "{}"), "exceeded quota")
	expect(creation("example.com", "Mouse", "mice", "first", `{"colour":"white"}`), "")
	expect(creation("example.com", "Mouse", "mice", "second", `{"colour":"white"}`), "white")

	for line := range strings.Lines(adapter.Log()) {
		// The Lease that gavel status reads is the adapter's own affair.
		if strings.Contains(line, "forbidden") && !strings.Contains(line, "gavel status") {
			t.Errorf("the role lacks something: %s", line)
		}
	}
}

func TestAGuessedPluralIsAnnounced(t *testing.T) {
	role := harness.Run(t, "rbac", "-p", policies)
	const warning = `warning: the resource name "mouses" is a guess`
	if role.ExitCode != 0 || !strings.Contains(role.Stderr, warning) || !strings.HasPrefix(role.Stdout, "# "+warning) {
		t.Errorf("got %+v", role)
	}
}
