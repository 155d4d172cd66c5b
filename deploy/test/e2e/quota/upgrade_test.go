package quota_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// buildRelease returns the source of the commit that GAVEL_UPGRADE_FROM names, with its binary in it.
func buildRelease(t *testing.T) (source string) {
	commit := os.Getenv("GAVEL_UPGRADE_FROM")
	if commit == "" {
		t.Skip("skipped: it builds an earlier release and takes minutes; set GAVEL_UPGRADE_FROM=820d8d1")
	}
	source = t.TempDir()
	build := exec.CommandContext(t.Context(), "sh", "-ec",
		`git archive "$0" | tar -x -C "$1"; go build -C "$1" -buildvcs=false -ldflags='-s -w' -o gavel ./deploy/cmd/gavel`, commit, source)
	build.Dir = "../../../.."
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", commit, err, output)
	}
	return source
}

func applyCRDs(t *testing.T, folder string) {
	_, err := cluster.Kubectl("", "apply", "--server-side", "--force-conflicts", "--filename", folder)
	must(t, err)
}

func (d *deployment) addReplicaOf(t *testing.T, program string) {
	listen := []string{"--listen", harness.AnyPort, "--admin-listen", harness.AnyPort}
	server := harness.StartProgram(t, program, slices.Concat([]string{"serve", "-p", d.Policies}, listen)...).WaitReady()
	adapter := harness.StartProgram(t, program, slices.Concat(
		[]string{"adapter", "--server", server.Address("grpc"), "--kubeconfig", d.Kubeconfig, "--register-url", d.URL()}, listen, d.flags)...).WaitReady()
	d.Add(adapter)
	d.replicas = append(d.replicas, harness.Replica{Server: server, Adapter: adapter})
}

// TestUpgrade keeps the earlier release's CRDs until its last step, as Helm does.
func TestUpgrade(t *testing.T) {
	source := buildRelease(t)
	useCluster(t)
	applyCRDs(t, filepath.Join(source, "deploy/chart/crds"))
	t.Cleanup(func() { applyCRDs(t, crds) })
	d := &deployment{Installation: harness.Install(t, cluster, policies), flags: []string{"--register-timeout", "30s"}}
	addOld := func() { d.addReplicaOf(t, filepath.Join(source, "gavel")) }
	// replaceAll leaves only the replica that it adds, which then leads.
	replaceAll := func(add func()) {
		others := slices.Clone(d.replicas)
		add()
		for _, replica := range others {
			d.remove(replica, (*harness.Process).Stop)
		}
		d.leader(t)
	}
	addOld()
	d.awaitEnforcement(t)
	startOtherWebhook(t)

	wide, narrow := newTeam(t, packedFrom), newTeam(t, 2)
	wide.limit(t, "pods: 20")
	narrow.limit(t, "pods: 2")
	must(t, errors.Join(concurrently(4, wide.createPod)...))
	must(t, errors.Join(narrow.createPod(0), createIngress(narrow.namespace(0), "first", narrow.name)))
	awaitClaim(t, narrow.name, "first")
	must(t, wantDenial(createPod(narrow.namespace(0), newPod(refusedPrefix)), "other.example.com"))
	must(t, wantDenial(createIngress(narrow.namespace(0), refusedPrefix, narrow.name+"-pending"), "other.example.com"))

	replaceAll(d.addReplica)
	t.Run("what the earlier release wrote still holds", func(t *testing.T) {
		must(t, wantDenial(narrow.withoutRetries(t).createPod(1), "used: pods=2, limited: pods=2 (used includes pods=1 reserved"))
		must(t, wantDenial(createIngress(narrow.namespace(1), "second", narrow.name+"-pending"), "reserved for a recent write"))
		must(t, wantDenial(createIngress(narrow.namespace(1), "second", narrow.name), "already used"))
	})
	stored := 4
	sideBySide := func(t *testing.T) {
		for range runs(t) {
			creates.runWhole(t)
			overlapping.runWhole(t)
			resizes.runWhole(t)
			testPairs(t)
		}
		once := wide.withoutRetries(t)
		must(t, errors.Join(concurrently(8, func(i int) error { return once.createPod(stored + i) })...))
		stored += 8
		awaitLedger(t, wide.name, "pods", stored, 0)
		wantNamespaces(t, wide, stored, false)
		for i, replica := range d.replicas {
			if replica.Adapter.Metric("gavel_ledger_commits_total", `result="committed"`) == 0 {
				t.Errorf("replica %d admitted nothing", i)
			}
		}
	}
	addOld()
	t.Run("side by side under a new leader", sideBySide)
	replaceAll(addOld)
	d.addReplica()
	t.Run("side by side under an old leader", sideBySide)

	replaceAll(d.addReplica)
	t.Run("the new release looks after it all", func(t *testing.T) {
		must(t, wantDenial(wide.createPod(stored), "exceeded quota"))
		eventually(t, func() error {
			unowned, err := cluster.Dynamic.Resource(quotaapi.Kind.GroupVersion().WithResource("valueclaims")).
				List(ctx, metav1.ListOptions{LabelSelector: "!" + installation.Label})
			if err != nil || len(unowned.Items) > 0 {
				return errors.Join(err, errors.New("some claims have no installation"))
			}
			return nil
		})
		awaitLedger(t, narrow.name, "pods", 1, 0)
		awaitClaim(t, narrow.name+"-pending", "")
		testHandover(t, narrow, "first", narrow.name)
	})
	addQuota(t, wide.name+"-new", fmt.Sprintf("{labels: {matchLabels: {team: %s}}}", wide.name), "pods: 20")
	t.Run("namespaces are packed once the CRD allows it", func(t *testing.T) {
		wantNamespaces(t, team{name: wide.name + "-new", namespaces: wide.namespaces}, stored, false)
		applyCRDs(t, crds)
		listNamespaces(t, wide.name, false)
		wantNamespaces(t, wide, stored, true)
	})
	t.Run("the earlier release takes over once they are listed again", func(t *testing.T) {
		for _, name := range []string{wide.name, wide.name + "-new"} {
			listNamespaces(t, name, true)
			wantNamespaces(t, team{name: name, namespaces: wide.namespaces}, stored, false)
		}
		replaceAll(addOld)
		must(t, wantDenial(wide.createPod(stored), "exceeded quota"))
	})
}
