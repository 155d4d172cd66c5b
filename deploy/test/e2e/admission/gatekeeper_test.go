package admission_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// libraryScans are the two templates of Gatekeeper's library that read every namespace, each with a Constraint.
func libraryScans(t testing.TB, namespaces string) string {
	var policies strings.Builder
	for _, scan := range [][3]string{{"uniqueingresshost", "K8sUniqueIngressHost", "Ingress"}, {"uniqueserviceselector", "K8sUniqueServiceSelector", "Service"}} {
		template, err := os.ReadFile(testcluster.External(t, filepath.Join("conformance/gatekeeper-suites/general", scan[0], "template.yaml")))
		harness.Must(t, err)
		fmt.Fprintf(&policies, `%s
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: %s, metadata: {name: unique},
  spec: {match: {namespaces: [%q], kinds: [{apiGroups: ["", extensions, networking.k8s.io], kinds: [%s]}]}}}
---
`, template, scan[1], namespaces, scan[2])
	}
	return policies.String()
}

// claimer creates an Ingress whose host, or a Service whose selector, has a value.
type claimer func(namespace, name, value string, dryRun ...string) error

func claimers(t testing.TB, cluster *testcluster.Cluster) (ingress, service claimer) {
	// Real objects carry what kubectl last applied.
	metadata := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{"example.com/note": strings.Repeat("text ", 200)}}
	}
	ingress = func(namespace, name, value string, dryRun ...string) error {
		_, err := cluster.Client.NetworkingV1().Ingresses(namespace).Create(t.Context(), &networkingv1.Ingress{
			ObjectMeta: metadata(name), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: value + ".example.com"}}},
		}, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	service = func(namespace, name, value string, dryRun ...string) error {
		_, err := cluster.Client.CoreV1().Services(namespace).Create(t.Context(), &corev1.Service{
			ObjectMeta: metadata(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": value}},
		}, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	return ingress, service
}

func TestALibraryTemplateReadsTheLiveInventory(t *testing.T) {
	const inAudits = `{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: K8sUniqueIngressHost, metadata: {name: audited}, spec: {match: {namespaces: [hosts-a]},
  enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]}]}}`
	installed, log := harness.Install(t, useCluster(t), libraryScans(t, "hosts-b")+inAudits), filepath.Join(t.TempDir(), "decisions.jsonl")
	server := harness.Serve(t, "-p", installed.Policies, "--decision-log", log)
	adapter := installed.StartAdapter(server)
	ingress, service := claimers(t, cluster)
	harness.Must(t, kubectl("", "create", "namespace", "hosts-a"), kubectl("", "create", "namespace", "hosts-b"),
		ingress("hosts-a", "first", "shop"), ingress("hosts-a", "twin", "shop"), service("hosts-a", "first", "shop"))
	var denial error
	harness.Await(t, func() error {
		denial = ingress("hosts-b", "second", "shop", metav1.DryRunAll)
		return harness.FailsWith(denial, "[unique] ingress host conflicts with an existing ingress <shop.example.com>", "K8sUniqueIngressHost/unique")
	})
	harness.Await(t, func() error {
		return harness.FailsWith(service("hosts-b", "second", "shop", metav1.DryRunAll), "same selector as service <first> in namespace <hosts-a>")
	})
	harness.Must(t, ingress("hosts-b", "other", "bank"), service("hosts-b", "other", "bank"))
	if live := adapter.Metric("gavel_fact_live_reads_total", `cause="not_served"`); live > 0 {
		t.Errorf("the versions of Ingress that are gone cost %v live reads", live)
	}
	if server.Metric("gavel_rule_decisions_total", `rule="K8sUniqueIngressHost/unique"`, `verdict="deny"`) == 0 {
		t.Error("no metric names the Constraint")
	}

	expect := func(exit int, says string, args ...string) {
		t.Helper()
		if got := harness.Run(t, append(args, "-p", installed.Policies)...); got.ExitCode != exit || !strings.Contains(got.Stdout, says) {
			t.Errorf("gavel %s: got %+v, want exit code %d and %q", args[0], got, exit, says)
		}
	}
	expect(1, "K8sUniqueIngressHost/audited: ", "audit", "--kubeconfig", cluster.Kubeconfig, "-n", "hosts-a")
	harness.Must(t, kubectl("", "delete", "ingresses", "-n", "hosts-a", "--all"))
	harness.Await(t, func() error { return ingress("hosts-b", "second", "shop") })
	server.Stop()
	expect(0, " unchanged", "replay", "--fail-on", "denied,allowed,unknown", log)
	expect(0, "conflicts with an existing ingress", "explain", regexp.MustCompile(`\(decision (\w+)\)`).FindStringSubmatch(denial.Error())[1], log)
}

// BenchmarkInventoryScans creates Ingresses and Services beside 1,000 and then 10,000 others, in 100 namespaces.
func BenchmarkInventoryScans(b *testing.B) {
	cluster := testcluster.New(b, testcluster.Options{})
	ingress, service := claimers(b, cluster)
	for i := range 100 {
		_, err := cluster.Client.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}}, metav1.CreateOptions{})
		harness.Must(b, err)
	}
	stored := 0
	for _, count := range []int{1000, 10_000} {
		var creates errgroup.Group
		for creates.SetLimit(16); stored < count; stored++ {
			namespace, name := fmt.Sprint("n", stored%100), fmt.Sprint("a", stored)
			creates.Go(func() error { return ingress(namespace, name, name) })
			creates.Go(func() error { return service(namespace, name, name) })
		}
		harness.Must(b, creates.Wait())
		for kind, create := range map[string]claimer{"Ingresses": ingress, "Services": service} {
			b.Run(fmt.Sprint(count, kind), func(b *testing.B) {
				replica := harness.Install(b, cluster, libraryScans(b, "*")).StartReplica()
				harness.Await(b, func() error {
					return harness.FailsWith(create("n0", "new", fmt.Sprint("a", count-1), metav1.DryRunAll), "[unique] ", "/unique)", "<a")
				})
				peakMiB := pss.Watch(b, replica.Server.PID(), replica.Adapter.PID())
				for b.Loop() {
					harness.Must(b, create("n0", "new", "new", metav1.DryRunAll))
				}
				b.ReportMetric(peakMiB(), "peak-MiB")
			})
		}
	}
}
