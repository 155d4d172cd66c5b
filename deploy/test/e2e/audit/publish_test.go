package audit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

func (f *fixture) testNoCRD(t *testing.T) {
	f.hold(t, badConfigMap("shop", "a"))
	says(t, f.publish(t, 2), "install the CRDs", "a says nothing")
	if audit := f.recorded(t); audit.LastComplete != "" || audit.Findings["no-bad-label"]["fail"] != 1 {
		t.Errorf("got %+v", audit)
	}
	says(t, harness.Run(t, "status", "--kubeconfig", f.Kubeconfig).Stdout, "audit: no complete run yet", "install the CRDs")
}

func (f *fixture) testLifeOfAFinding(t *testing.T) {
	f.hold(t, badConfigMap("shop", "a"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: lab, name: b, labels: {bad: "true"}, annotations: {say: "\e[2J\x7f\x80\uffff\ufeff<&>"}}}`)
	f.publish(t, 1)
	f.expect(t, "shop: fail no-bad-label a", "lab: fail no-bad-label b")
	says(t, f.reports(t)["lab/gavel-audit"].Results[0].Message, `\x1b[2J\x7f\u0080\uffff\ufeff<&>`)
	first := f.recorded(t)
	f.expectNoWrite(t, 0, "--unattended")
	if second := f.recorded(t); second.LastComplete == first.LastComplete || second.Findings["no-bad-label"]["fail"] != 2 {
		t.Errorf("the Lease had %+v, and has %+v", first, second)
	}

	f.kubectl(t, "", "label configmap a -n shop bad-")
	f.kubectl(t, "", "delete configmap b -n lab")
	says(t, f.publish(t, 0), "1 written, 1 deleted")
	f.expect(t)
	if _, found := f.reports(t)["shop/gavel-audit"]; !found {
		t.Error("a namespace that was found clean has no report to say so")
	}
}

func (f *fixture) testSecondAPI(t *testing.T) {
	f.installCRDs(t, "wgpolicyk8s.io", "policyreports", "clusterpolicyreports")
	f.publish(t, 0, "--unattended")
	if reports := f.reports(t); len(reports) > 0 {
		t.Errorf("got %v", reports)
	}

	// Neither a namespace's first report nor one that a team has made moves the others.
	f.hold(t, badConfigMap("lab", "b"))
	f.publish(t, 1, "-n", "lab")
	f.expect(t)
	f.hold(t, `{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, metadata: {namespace: shop, name: gavel-audit, labels: {gavel.dev/audit: gavel}},
  results: [{policy: made-up, result: fail}]}`)
	says(t, f.publish(t, 1), "0 written, 1 deleted")
	f.expect(t)
	f.kubectl(t, "", "delete crd reports.openreports.io clusterreports.openreports.io")
}

func (f *fixture) testPodChurn(t *testing.T) {
	pod := func(name string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: ` + name + `, labels: {bad: "true"},
  ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: db, controller: true}]}, spec: {containers: [{name: a, image: a}]}}`
	}
	f.hold(t, pod("db-b"))
	f.publish(t, 1)
	f.expect(t, "shop: fail no-bad-label db")
	f.hold(t, pod("db-a"))
	f.expectNoWrite(t, 1)
}

func (f *fixture) testSplit(t *testing.T) {
	config := rest.CopyConfig(f.Config)
	config.QPS = -1
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("shop")
	var want []string
	// With messages this long, the size of a report splits it long before the count does.
	for i := range 120 {
		name := fmt.Sprintf("c%03d", i)
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"bad": fmt.Sprint(i < 10)}, Annotations: map[string]string{"say": strings.Repeat("x", 4500)},
		}}, metav1.CreateOptions{})
		harness.Must(t, err)
		want = append(want, "shop: fail no-bad-label "+name)
	}
	t.Cleanup(func() { f.kubectl(t, "", "delete configmaps -n shop -l bad") })
	f.publish(t, 0, "--unattended")
	f.expect(t, want...)
	f.expectNoWrite(t, 0, "--unattended")

	f.kubectl(t, "", "delete configmap c000 -n shop")
	says(t, f.publish(t, 0, "--unattended"), "1 written, 0 deleted")
	f.expect(t, want[1:]...)

	harness.Must(t, configMaps.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "bad=false"}))
	says(t, f.publish(t, 0, "--unattended"), "1 written, 2 deleted")
	f.expect(t, want[1:10]...)
}

func (f *fixture) testOthersReports(t *testing.T) {
	theirs := func(namespace, name, labels string) string {
		return fmt.Sprintf("{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, metadata: {namespace: %s, name: %s, labels: {%s}}, results: [{policy: theirs}]}", namespace, name, labels)
	}
	f.hold(t, badConfigMap("shop", "a"), badConfigMap("lab", "b"), theirs("lab", "gavel-audit", ""),
		theirs("shop", "gavel", "app.kubernetes.io/managed-by: gavel"), theirs("shop", "other-audit", "gavel.dev/audit: other"))
	const list = "get policyreports -A -o yaml -l gavel.dev/audit!=gavel"
	before := f.kubectl(t, "", list)
	says(t, f.publish(t, 2, "--unattended"), "PolicyReport lab/gavel-audit", "is left alone")
	f.expect(t, "shop: fail no-bad-label a")
	if after := f.kubectl(t, "", list); after != before {
		t.Errorf("they were\n%s\nand are\n%s", before, after)
	}
}

func (f *fixture) testEditedReport(t *testing.T) {
	f.hold(t, badConfigMap("shop", "a"))
	f.publish(t, 1)
	f.kubectl(t, "", `patch policyreport gavel-audit -n shop --type merge -p {"results":[{"policy":"made-up","timestamp":{"seconds":1,"nanos":99999999999}}]}`)
	f.publish(t, 1)
	f.expect(t, "shop: fail no-bad-label a")
}

func (f *fixture) testTerminating(t *testing.T) {
	f.create(t, namespace("leaving"))
	f.hold(t, badConfigMap("leaving", "a"))
	f.kubectl(t, "", "delete namespace leaving --wait=false")
	f.publish(t, 0, "--unattended")
	f.expect(t)
}

func (f *fixture) testGaps(t *testing.T) {
	f.hold(t, badConfigMap("shop", "a"), badConfigMap("lab", "b"))
	f.publish(t, 1)
	since, complete := f.reports(t)["shop/gavel-audit"].Results[0].Timestamp, f.recorded(t).LastComplete

	says(t, f.publish(t, 2, "-l", "team=a"), "--publish cannot go with --selector")
	f.kubectl(t, "", "label configmap b -n lab bad-")
	f.publish(t, 1, "-n", "shop")
	f.expect(t, "shop: fail no-bad-label a", "lab: fail no-bad-label b")

	// This account may list pods but not ConfigMaps.
	f.hold(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: narrow}, rules: [
  {apiGroups: [""], resources: [pods, namespaces], verbs: [list]}, {apiGroups: [wgpolicyk8s.io, coordination.k8s.io], resources: ["*"], verbs: ["*"]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: narrow}, roleRef: {kind: ClusterRole, name: narrow},
  subjects: [{kind: ServiceAccount, namespace: gavel-system, name: narrow}]}`)
	narrow, err := f.ServiceAccountKubeconfig(harness.Namespace, "narrow")
	harness.Must(t, err)
	f.awaitAccess(t, "system:serviceaccount:gavel-system:narrow", authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"}, true)
	flags := []string{"--unattended", "--kubeconfig", narrow, "--exclude-namespaces", "kube-system,kube-public,kube-node-lease,gavel-system"}
	says(t, f.publish(t, 2, flags...), "cannot list configmaps", "unknown for them: no-bad-label")
	marks := []string{": error gavel-audit", "shop: error gavel-audit", "lab: error gavel-audit", "default: error gavel-audit", "kube-system: error gavel-audit"}
	f.expect(t, slices.Concat(marks, []string{"shop: fail no-bad-label a (stale)", "lab: fail no-bad-label b (stale)"})...)
	f.expectNoWrite(t, 2, flags...)
	if audit := f.recorded(t); audit.LastComplete != complete || len(audit.Problems) != 1 {
		t.Errorf("the last complete run was at %s, and the Lease has %+v", complete, audit)
	}

	f.publish(t, 1)
	f.expect(t, "shop: fail no-bad-label a")
	if now := f.reports(t)["shop/gavel-audit"].Results[0].Timestamp; now != since {
		t.Errorf("the finding was first seen at %v, and now says %v", since, now)
	}
}

func (f *fixture) testOnce(t *testing.T) {
	f.hold(t, "{apiVersion: v1, kind: Event, metadata: {name: one, namespace: lab}, involvedObject: {kind: Pod, name: web, namespace: lab}}")
	rule := func(name, group, resources string) string {
		return fmt.Sprintf(`---
{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: %s}, spec: {module: cel, settings: {validations: [{expression: "false", message: m}]},
  match: {resourceRules: [{apiGroups: [%q], apiVersions: ["*"], resources: [%s], operations: [CREATE], scope: Namespaced}]}}}
`, name, group, resources)
	}
	everyGroup := []string{"-n", "lab", "-p", harness.Policies(t, rule("owner", "*", "events, policyreports"))}
	says(t, f.publish(t, 1, everyGroup...), "1 object")
	f.expectNoWrite(t, 1, everyGroup...)

	eachGroup := harness.Policies(t, rule("old", "", "events")+rule("new", "events.k8s.io", "events")+rule("owner", "*", "events"))
	says(t, f.publish(t, 1, "-p", eachGroup, "--exclude-namespaces", "default"), "1 object")
	f.expect(t, "lab: fail new one", "lab: fail old one", "lab: fail owner one")
}

func (f *fixture) testLivePolicies(t *testing.T) {
	scheduled := slices.Concat(f.args, []string{"--kubeconfig", f.kubeconfig})
	f.hold(t, badConfigMap("shop", "a"), badConfigMap(harness.Namespace, "own"), `{apiVersion: gavel.dev/v1, kind: NamespacedRule, metadata: {namespace: shop, name: none}, spec: {module: cel,
  match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}, settings: {validations: [{expression: "false"}]}}}`)
	f.kubectl(t, "", "delete policyreports --all -A")
	f.kubectl(t, "", "create -f "+policies)
	omits(t, run(t, 0, scheduled...), "says nothing")
	f.expect(t, "shop: fail no-bad-label a", "shop: fail shop/none a")
	says(t, harness.Run(t, "status", "--kubeconfig", f.Kubeconfig).Stdout, "audit: last complete run")

	// With webhooks and no replica, the installation's policy files cannot be found.
	f.hold(t, "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: gavel}}")
	f.kubectl(t, "", "delete -f "+policies)
	marks := []string{": error gavel-audit", "shop: error gavel-audit", "lab: error gavel-audit", "default: error gavel-audit",
		"kube-public: error gavel-audit", "kube-node-lease: error gavel-audit", "shop: fail no-bad-label a (stale)"}
	says(t, run(t, 2, scheduled...), "no replica")
	f.expect(t, append(marks, "shop: fail shop/none a")...)

	f.kubectl(t, "", "delete namespacedrule none -n shop")
	says(t, run(t, 2, scheduled...), "no policies")
	f.expect(t, append(marks, "shop: fail shop/none a (stale)")...)
}

func (f *fixture) testBrokenPolicyFiles(t *testing.T) {
	f.hold(t, "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: "+harness.Namespace+`, name: files}, data: {rules.yaml: "kind: ["}}`)
	replicas := installation.Replicas{Leases: f.Client.CoordinationV1().Leases(harness.Namespace), Name: "gavel"}
	harness.Must(t, replicas.Publish(t.Context(), "replica", installation.Report{Revision: "1", PoliciesConfigMap: "files"}))
	t.Cleanup(func() { f.kubectl(t, "", "delete lease replica -n "+harness.Namespace) })
	scheduled := slices.Concat(f.args, []string{"--kubeconfig", f.kubeconfig})
	says(t, run(t, 2, scheduled...), "error: files/rules.yaml")
	says(t, run(t, 2, scheduled...), "Reports: 0 written, 0 deleted")
}
