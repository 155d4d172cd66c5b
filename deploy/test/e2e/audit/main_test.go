// Package audit_test publishes audits to a real API server, with the ServiceAccount and the roles of the chart.
package audit_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const (
	policies = "testdata/policies.yaml"
	chart    = "../../../chart"
	auditor  = "system:serviceaccount:" + harness.Namespace + ":gavel-audit"
)

type fixture struct {
	*testcluster.Cluster
	// kubeconfig is the CronJob's.
	kubeconfig string
	// resources are the two kinds of report that are installed, for kubectl.
	resources string
	// args are those of the CronJob's container.
	args []string
}

// TestPublish shares an API server among steps that each leave no findings behind.
func TestPublish(t *testing.T) {
	testcluster.External(t, "crds")
	f := &fixture{Cluster: testcluster.New(t, testcluster.Options{CRDPaths: []string{chart + "/crds"}, Controllers: []string{"clusterrole-aggregation-controller"}})}
	f.create(t, namespace(harness.Namespace), namespace("shop"), namespace("lab"))
	f.installChart(t)
	t.Run("with no CRD it says so, and still counts", f.testNoCRD)
	f.installCRDs(t, "openreports.io", "reports", "clusterreports")
	t.Run("openreports.io", f.testLifeOfAFinding)
	t.Run("a second API does not double the reports", f.testSecondAPI)
	t.Run("wgpolicyk8s.io", f.testLifeOfAFinding)
	t.Run("pods come and go without a write", f.testPodChurn)
	t.Run("a split report grows and shrinks", f.testSplit)
	t.Run("others' reports are left alone", f.testOthersReports)
	t.Run("a report that was edited is made right", f.testEditedReport)
	t.Run("a namespace that is being deleted gets no report", f.testTerminating)
	t.Run("what is not audited is kept and marked", f.testGaps)
	t.Run("a run that is killed", f.testKilled)
	t.Run("two runs at once", f.testTwoAtOnce)
	t.Run("what a viewer sees", f.testViewer)
	t.Run("an object of two groups, and the audit's own", f.testOnce)
	t.Run("the CronJob's command takes the live policies", f.testLivePolicies)
	t.Run("policy files that do not load are told of once", f.testBrokenPolicyFiles)
}

func (f *fixture) kubectl(t *testing.T, stdin, args string) string {
	t.Helper()
	output, err := f.Kubectl(stdin, strings.Fields(args)...)
	harness.Must(t, err)
	return output
}

func (f *fixture) create(t *testing.T, documents ...string) {
	t.Helper()
	f.kubectl(t, "---\n"+strings.Join(documents, "\n---\n"), "create -f -")
}

// hold creates objects that last until the test ends.
func (f *fixture) hold(t *testing.T, documents ...string) {
	t.Helper()
	f.create(t, documents...)
	t.Cleanup(func() {
		f.kubectl(t, "---\n"+strings.Join(documents, "\n---\n"), "delete --ignore-not-found --wait=false -f -")
	})
}

func namespace(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
}

func badConfigMap(namespace, name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s, labels: {bad: "true"}}}`, namespace, name)
}

func (f *fixture) installChart(t *testing.T) {
	rendered, err := exec.CommandContext(t.Context(), "helm", "template", "gavel", chart, "--namespace", harness.Namespace, "--set", "audit.enabled=true",
		"--show-only", "templates/audit.yaml", "--show-only", "templates/auditrbac.yaml").Output()
	harness.Must(t, err)
	f.kubectl(t, string(rendered), "create --validate=strict -f -")
	job, err := f.Client.BatchV1().CronJobs(harness.Namespace).Get(t.Context(), "gavel-audit", metav1.GetOptions{})
	harness.Must(t, err)
	pod := job.Spec.JobTemplate.Spec.Template.Spec
	f.args = pod.Containers[0].Args
	f.kubeconfig, err = f.ServiceAccountKubeconfig(harness.Namespace, pod.ServiceAccountName)
	harness.Must(t, err)
	f.awaitAccess(t, auditor, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"}, true)
}

func (f *fixture) awaitAccess(t *testing.T, user string, to authorizationv1.ResourceAttributes, want bool) {
	t.Helper()
	harness.Await(t, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &to}}
		review, err := f.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed != want {
			err = fmt.Errorf("whether %s may %s %s is not %t", user, to.Verb, to.Resource, want)
		}
		return err
	})
}

func (f *fixture) installCRDs(t *testing.T, group, namespaced, cluster string) {
	for _, plural := range []string{namespaced, cluster} {
		f.kubectl(t, "", "create -f "+testcluster.External(t, "crds/"+group+"_"+plural+".yaml"))
	}
	f.resources = namespaced + "." + group + "," + cluster + "." + group
	harness.Await(t, func() error {
		served, err := f.Kubectl("", "api-resources", "-o", "name", "--api-group", group)
		if err == nil && len(strings.Fields(served)) != 2 {
			err = fmt.Errorf("it serves only %q", served)
		}
		return err
	})
}

func (f *fixture) publishArgs(flags ...string) []string {
	if !slices.Contains(flags, "-p") {
		flags = append(flags, "-p", policies)
	}
	return append([]string{"audit", "--publish", "--kubeconfig", f.kubeconfig}, flags...)
}

// publish expects an exit code, and returns all the output.
func (f *fixture) publish(t *testing.T, exitCode int, flags ...string) string {
	t.Helper()
	return run(t, exitCode, f.publishArgs(flags...)...)
}

func run(t *testing.T, exitCode int, args ...string) string {
	t.Helper()
	result := harness.Run(t, args...)
	if result.ExitCode != exitCode {
		t.Fatalf("want exit code %d, got %+v", exitCode, result)
	}
	return result.Stdout + result.Stderr
}

func says(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}

func omits(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(output, part) {
			t.Errorf("%q is in:\n%s", part, output)
		}
	}
}

type storedReport struct {
	Metadata metav1.ObjectMeta
	Summary  map[string]int
	Results  []struct {
		Policy, Result, Message string
		Timestamp               metav1.Timestamp
		Resources               []corev1.ObjectReference
		Properties              map[string]string
	}
}

// reports has Gavel's own, by namespace/name.
func (f *fixture) reports(t *testing.T) map[string]storedReport {
	t.Helper()
	var list struct{ Items []storedReport }
	harness.Must(t, json.Unmarshal([]byte(f.kubectl(t, "", "get -A -o json -l gavel.dev/audit=gavel "+f.resources)), &list))
	reports := map[string]storedReport{}
	for _, report := range list.Items {
		reports[report.Metadata.Namespace+"/"+report.Metadata.Name] = report
	}
	return reports
}

// expect compares all results, each written as "NAMESPACE: result policy object", and checks the summaries.
func (f *fixture) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for name, report := range f.reports(t) {
		counts := map[string]int{"pass": 0, "fail": 0, "warn": 0, "error": 0, "skip": 0}
		for _, result := range report.Results {
			counts[result.Result]++
			line := report.Metadata.Namespace + ": " + result.Result + " " + result.Policy
			for _, object := range result.Resources {
				line += " " + object.Name
			}
			if result.Properties["stale"] == "true" {
				line += " (stale)"
			}
			got = append(got, line)
		}
		if diff := cmp.Diff(counts, report.Summary); diff != "" {
			t.Errorf("the summary of %s (-want +got):\n%s", name, diff)
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("results (-want +got):\n%s", diff)
	}
}

// expectNoWrite publishes again, at another time.
func (f *fixture) expectNoWrite(t *testing.T, exitCode int, flags ...string) {
	t.Helper()
	before := f.reports(t)
	says(t, f.publish(t, exitCode, append(flags, "--now", "2040-01-01")...), "Reports: 0 written, 0 deleted")
	if diff := cmp.Diff(before, f.reports(t)); diff != "" {
		t.Errorf("the reports have changed:\n%s", diff)
	}
}

type recordedAudit struct {
	LastRun, LastComplete string
	Problems              []string
	Findings              map[string]map[string]int
}

// recorded is what gavel status reads from the Lease.
func (f *fixture) recorded(t *testing.T) recordedAudit {
	t.Helper()
	var status struct{ Audit recordedAudit }
	harness.Must(t, json.Unmarshal([]byte(harness.Run(t, "status", "--kubeconfig", f.Kubeconfig, "-o", "json").Stdout), &status))
	return status.Audit
}
