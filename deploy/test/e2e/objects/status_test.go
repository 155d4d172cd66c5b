package objects_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func TestStatus(t *testing.T) {
	t.Parallel()
	g := install(t, testcluster.Options{}, "--set-json", `policyObjects.languages={"admissionregistration.k8s.io":"shadow"}`)
	harness.WriteFile(t, g.Policies, harness.ForbidRule("from-file", "services"))
	g.kubectl("delete configmap gavel-policies -n gavel-system")
	g.kubectl("create configmap gavel-policies -n gavel-system --from-file " + g.Policies)
	g.serverArgs = []string{"-p", g.Policies}
	g.adapterArgs = []string{"--policies-configmap", "gavel-policies", "--policies-dir", filepath.Join(t.TempDir(), "files"), "--sync-language", "admissionregistration.k8s.io=shadow"}
	g.start(1)
	for _, part := range []struct {
		name string
		test func(*installed, *testing.T)
	}{
		{"reasons", (*installed).testReasons}, {"refusals", (*installed).testRefusals}, {"kubectl", (*installed).testKubectl},
		{"commands", (*installed).testCommands}, {"shadow", (*installed).testShadow}, {"breakglass", (*installed).testBreakglass},
	} {
		t.Run(part.name, func(t *testing.T) {
			own := *g
			own.t = t
			part.test(&own, t)
		})
	}
}

func (g *installed) testReasons(t *testing.T) {
	soon := time.Now().Add(5 * time.Second).UTC().Format(time.RFC3339)
	output, err := g.cluster.Kubectl(
		policy("Rule", "pods", forbidding("pods", "no-pod")+", allowNamespacedExceptions: true")+
			policy("Rule", "from-file", forbidding("pods", "overridden"))+
			policy("Rule", "typo", `module: cel, mode: warn, `+creating("pods")+`, settings: {validations: [{expression: "!has(object.spec.hostNetwrk)"}]}`)+
			policy("Rule", "reads", "module: cel, "+creating("serviceaccounts")+
				`, settings: {lookups: [{name: s, kind: {apiVersion: v1, kind: Secret}, byName: object.metadata.name}], validations: [{expression: lookups.s == null}]}`)+
			policy("Exception", "idle", "rules: [later], images: [a]")+
			policy("Exception", "ending", "rules: [pods], images: [a], expires: '"+soon+"'")+
			policy("NamespacedRule", "kube-system/unseen", forbidding("pods", "never")), "apply", "-f", "-")
	harness.Must(t, err, harness.FailsWith(fmt.Errorf("%s", output), "Warning: Rule from-file is not enforced", `Warning: Rule "typo"`, `there is no rule "later"`))
	g.await("Rule pods", "Enforced")
	g.await("Rule from-file", "NameTaken", "policies.yaml")
	g.await("Rule typo", "Enforced", "hostNetwork")
	g.await("Rule reads", "ReadForbidden", `{apiGroups: [""], resources: ["secrets"], verbs: [get, list, watch]}`)
	g.await("Exception idle", "NoSuchRule", `"later"`)
	g.await("Exception ending", "Expired", soon)
	g.await("NamespacedRule kube-system/unseen", "NamespaceExcluded")
	if err := harness.TryPod(g.cluster, "shop", harness.Forbidden); harness.FailsWith(err, "no-pod") != nil || strings.Contains(err.Error(), "overridden") {
		t.Errorf("got %v", err)
	}
	if status := harness.Run(t, "status", "--kubeconfig", g.cluster.Kubeconfig); status.ExitCode != 1 || !strings.Contains(status.Stdout, "Rule from-file is not enforced") {
		t.Errorf("got %+v", status)
	}

	// What the status asks for is enough.
	object, err := g.get("Rule reads")
	harness.Must(t, err)
	_, rules, _ := strings.Cut(object.Status.Conditions[0].Message, "ClusterRole: ")
	g.apply("---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: more}, rules: [" + rules + "]}\n" + policy("Rule", "later", forbidding("pods", "later")+", mode: audit"))
	g.kubectl("create clusterrolebinding more --clusterrole more --serviceaccount gavel-system:gavel")
	g.await("Rule reads", "Enforced")
	g.kubectl("create serviceaccount judged -n shop --dry-run=server")
	g.await("Exception idle", "Enforced")
	g.await("Rule later", "Enforced")

	// Neither another object's change nor a new replica has a status written again.
	g.kubectl("delete rule from-file")
	versions := func() string {
		return g.kubectl("get gavel-policies -A -o jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := versions()
	g.start(1)
	harness.Must(t, g.put(policy("Rule", "passing", forbidding("secrets", "never"))))
	g.await("Rule passing", "Enforced")
	g.kubectl("delete rule passing")
	g.replicas[1].Adapter.Stop()
	g.Remove(g.replicas[1].Adapter)
	if after := versions(); after != before {
		t.Errorf("the resourceVersions went from %s to %s", before, after)
	}
}

func (g *installed) testRefusals(t *testing.T) {
	for _, document := range []string{
		policy("Rule", "bad", notCompiling),
		policy("Rule", "bad", "module: cell"),
		policy("Rule", "bad", forbidding("pods", "x")+", mode: enforcing"),
		policy("Exception", "bad", "rules: [pods], match: {objectSelector: {matchLabel: {a: b}}}"),
		policy("NamespacedRule", "shop/bad", forbidding("secrets", "x")),
		policy("NamespacedException", "shop/bad", "rules: [pods], owner: a, reason: b, expires: '2099-01-01T00:00:00Z'"),
	} {
		linted := harness.Run(t, "lint", "-p", harness.Policies(t, document)).Stdout
		_, message, _ := strings.Cut(linted, "error: ")
		message, _, _ = strings.Cut(message, "\n")
		// Without kubectl's own validation, an API server would drop a field that the schema lacks.
		_, err := g.cluster.Kubectl(document, "apply", "--validate=false", "-f", "-")
		if err := harness.FailsWith(err, message, "policies.gavel.dev"); err != nil || message == "" {
			t.Errorf("%s: %v\nlint says: %s", document, err, linted)
		}
	}
}

func (g *installed) testKubectl(t *testing.T) {
	for command, want := range map[string]string{
		"get rules":      `NAME +MODULE +MODE +READY +REASON +AGE\n(.*\n)*pods +cel +enforce +True +Enforced`,
		"get exceptions": `ending +\["pods"\] +\S+Z +False +Expired`,
		"explain rule.spec.allowNamespacedExceptions":               "in its own\\s+namespace",
		"explain namespacedrule.spec.match.resourceRules.resources": "Plurals",
		"explain namespacedexception.spec.expires":                  "90\\s+days",
	} {
		if output := g.kubectl(command); !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("kubectl %s gave:\n%s", command, output)
		}
	}
}

func (g *installed) testCommands(t *testing.T) {
	g.apply(policy("NamespacedRule", "shop/own", forbidding("configmaps", "not-in-shop")))
	g.await("NamespacedRule shop/own", "Enforced")
	const forbidden = "metadata: {name: a, labels: {forbidden: x}}"
	manifests := harness.Policies(t, "---\n{apiVersion: v1, kind: ConfigMap, "+forbidden+"}\n---\n{apiVersion: v1, kind: Service, "+forbidden+", spec: {ports: [{port: 80}]}}\n")
	exported := harness.Policies(t, g.kubectl("get gavel-policies -A -o yaml --show-managed-fields"))
	g.kubectl("create configmap stored -n shop")
	g.kubectl("label configmap stored -n shop forbidden=x")
	log := harness.Policies(t, `{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Request","auditID":"abc","stage":"ResponseComplete","verb":"create",`+
		`"requestURI":"/api/v1/namespaces/shop/configmaps","user":{"username":"dev"},"responseStatus":{"code":201},"requestReceivedTimestamp":"2026-01-01T00:00:00.000000Z",`+
		`"objectRef":{"resource":"configmaps","namespace":"shop","name":"a","apiVersion":"v1"},`+
		`"requestObject":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","labels":{"forbidden":"x"}}}}`+"\n")
	fromCluster := " --cluster-policies --kubeconfig " + g.cluster.Kubeconfig
	for command, want := range map[string]struct {
		code  int
		texts []string
	}{
		"check -n shop -p " + exported + " " + manifests: {1, []string{"shop/own", "not-in-shop"}},
		"check -n shop " + manifests + fromCluster:       {1, []string{"not-in-shop", "from-file"}},
		"audit -n shop" + fromCluster:                    {1, []string{"stored", "not-in-shop"}},
		"replay " + log + fromCluster:                    {1, []string{"shop/own", "idle"}},
		"explain abc " + log + fromCluster:               {0, []string{"not-in-shop"}},
		"rbac --sync" + fromCluster:                      {0, []string{"secrets", "namespacedrules/status"}},
	} {
		result := harness.Run(t, strings.Fields(command)...)
		if err := harness.FailsWith(fmt.Errorf("%s", result.Stdout), want.texts...); err != nil || result.ExitCode != want.code {
			t.Errorf("gavel %s: exit code %d: %v\n%s", command, result.ExitCode, err, result.Stderr)
		}
	}
}

func (g *installed) testShadow(t *testing.T) {
	g.apply(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: native}, spec: {validations: [{expression: "false", message: natively}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [limitranges], operations: [CREATE]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: native}, spec: {policyName: native, validationActions: [Warn]}}`)
	harness.Await(t, func() error {
		output, err := g.cluster.Kubectl("apiVersion: v1\nkind: LimitRange\nmetadata: {name: a}\n", "create", "-n", "shop", "--dry-run=server", "-f", "-")
		if err != nil || strings.Count(output, "natively") > 1 {
			t.Fatalf("Gavel did more than look on: %v, %s", err, output)
		}
		if g.replicas[0].Server.Metric("gavel_rule_decisions_total", `rule="native"`, `verdict="audit"`) == 0 {
			return errors.New("the policy is not judged")
		}
		return nil
	})
	if managers := g.kubectl("get validatingadmissionpolicy native -o jsonpath={..manager} --show-managed-fields"); strings.Contains(managers, "gavel") {
		t.Errorf("it was written by %s", managers)
	}
}

func (g *installed) testBreakglass(t *testing.T) {
	for _, step := range [][2]string{{"--for=5m --reason=test", "Suspended"}, {"--end", "Enforced"}} {
		if result := harness.Run(t, append([]string{"breakglass", "--kubeconfig", g.cluster.Kubeconfig}, strings.Fields(step[0])...)...); result.ExitCode != 0 {
			t.Fatal(result)
		}
		g.await("Rule pods", step[1])
	}
	harness.Must(t, harness.FailsWith(harness.TryPod(g.cluster, "shop", harness.Forbidden), "no-pod"))
}

func TestAReplicaIsNotReadyUntilItHasTheClustersPolicies(t *testing.T) {
	t.Parallel()
	cluster, folder := testcluster.New(t, testcluster.Options{}), t.TempDir()
	installation := harness.Install(t, cluster, "")
	server := harness.Start(t, "serve", "--listen", harness.AnyPort, "--admin-listen", harness.AnyPort, "--synced-policies", folder)
	adapter := harness.Adapter(t, server, "--kubeconfig", installation.Kubeconfig, "--register-url", installation.URL(), "--sync-policies", folder)
	harness.Await(t, func() error { return harness.FailsWith(adapter.Ready(), "apply the chart's CRDs") })
	harness.Must(t, harness.FailsWith(server.Ready(), "not been synced"))
	_, err := cluster.Kubectl("", "apply", "-f", chart+"/crds")
	harness.Must(t, err)
	adapter.WaitReady()
	harness.Must(t, server.Ready())
}
