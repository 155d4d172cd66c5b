package objects_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// kyvernoDefinitions stand in for those that Kyverno installs.
func kyvernoDefinitions() (definitions string) {
	for kind, scope := range map[string]string{"ValidatingPolicy": "Cluster", "MutatingPolicy": "Cluster", "NamespacedValidatingPolicy": "Namespaced", "PolicyException": "Namespaced"} {
		plural := strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1)
		definitions += strings.NewReplacer("gatekeeper.sh", "kyverno.io", "Cluster", scope).Replace(definition(kind, plural, "policies", "v1"))
	}
	return definitions
}

func kyvernoObject(kind, name, spec string) string {
	if kind != "PolicyException" {
		spec = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}, ` + spec
	}
	return strings.Replace(policy(kind, name, spec), "gavel.dev", "policies.kyverno.io", 1)
}

func TestKyvernosOwnObjectsAreEnforced(t *testing.T) {
	t.Parallel()
	g := install(t, testcluster.Options{}, "--set", "policyObjects.languages.kyverno=enforce")
	excusing := func(namespace, image string) string {
		return kyvernoObject("PolicyException", namespace+"/e", `policyRefs: [{name: images, kind: ValidatingPolicy}],
  matchConditions: [{name: a, expression: "object.spec.?containers[0].image.orValue('') == '`+image+`'"}]`)
	}
	cluster := kyvernoObject("ValidatingPolicy", "images", `validations: [{message: not listed,
  expression: "object.spec.containers.all(c, c.image in resource.Get('v1', 'configmaps', 'default', 'images').data)"}]`) +
		kyvernoObject("MutatingPolicy", "owner", `mutations: [{patchType: ApplyConfiguration,
  applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'owner': 'platform'}}}"}}]`)
	role := harness.Run(t, "rbac", "-p", harness.Policies(t, cluster)).Stdout
	g.apply(kyvernoDefinitions() + "---\n" + role)
	g.kubectl("wait crd --all --for=condition=Established")
	g.kubectl("create clusterrolebinding lookups --clusterrole gavel-policies --serviceaccount " + harness.Namespace + ":gavel")
	g.kubectl("create configmap images -n default --from-literal=listed=")
	g.apply(cluster + excusing("default", "excused") + excusing("shop", "sneaked") +
		kyvernoObject("NamespacedValidatingPolicy", "bank/images", `validations: [{expression: "object.metadata.name != 'closed'", message: closed}]`))
	log := filepath.Join(t.TempDir(), "decisions.jsonl")
	g.serverArgs, g.adapterArgs = []string{"--policy-exception-namespaces", "default", "--decision-log", log}, []string{"--sync-language", "kyverno=enforce"}
	g.start(1)

	try := func(command string) error {
		_, err := g.cluster.Kubectl("", strings.Fields(command+" --dry-run=server")...)
		return err
	}
	const notListed = "Policy images failed: not listed"
	var denial error
	harness.Await(t, func() error {
		denial = try("create deployment web --image other -n shop")
		return harness.FailsWith(denial, notListed)
	})
	harness.Await(t, func() error {
		return harness.FailsWith(try("run closed --image listed -n bank"), "request: Policy images failed: closed", "(by bank/images)")
	})
	harness.Await(t, func() error {
		return harness.FailsWith(errors.New(g.kubectl("create deployment web --image listed -n shop --dry-run=server -o jsonpath={.spec.template.metadata.labels.owner}")), "platform")
	})
	harness.Must(t, try("run closed --image listed -n shop"), try("run web --image excused -n shop"), harness.FailsWith(try("run web --image sneaked -n shop"), notListed))
	g.kubectl(`patch configmap images -n default -p {"data":{"other":""}}`)
	harness.Await(t, func() error { return try("create deployment web --image other -n shop") })
	if g.replicas[0].Server.Metric("gavel_rule_decisions_total", `rule="images"`, `verdict="deny"`) == 0 {
		t.Error("no metric names the policy")
	}

	expect := func(exit int, says string, args ...string) error {
		if got := harness.Run(t, append(args, "--cluster-policies", "--kubeconfig", g.cluster.Kubeconfig)...); got.ExitCode != exit || !strings.Contains(got.Stdout, says) {
			return fmt.Errorf("gavel %s: got %+v, want exit code %d and %q", args[0], got, exit, says)
		}
		return nil
	}
	pod := func(image string) string {
		return harness.Policies(t, "---\n{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}, spec: {containers: [{name: a, image: "+image+"}]}}")
	}
	state := harness.Policies(t, g.kubectl("get configmap images -n default -o yaml"))
	harness.Await(t, func() error { return expect(0, "", "check", pod("excused"), "--state", state) })
	harness.Must(t, expect(1, notListed, "check", pod("sneaked"), "--state", state),
		expect(0, notListed, "explain", regexp.MustCompile(`\(decision (\w+)\)`).FindStringSubmatch(denial.Error())[1], log),
		expect(0, " unchanged", "replay", "--fail-on", "denied,allowed,unknown", log))
}
