package objects_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// definition stands in for one that Gatekeeper installs, or makes from a template.
func definition(kind, plural, group, version string) string {
	return fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.%[3]s.gatekeeper.sh}, spec: {group: %[3]s.gatekeeper.sh, scope: Cluster,
  names: {kind: %[1]s, plural: %[2]s}, versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, kind, plural, group, version)
}

func template(body string) string {
	return `---
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: nolabel}, spec: {crd: {spec: {names: {kind: NoLabel}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: 'package nolabel

    violation[{"msg": "has the label"}] { ` + body + ` }'}]}}
`
}

func TestGatekeepersOwnObjectsAreShadowedAndThenEnforced(t *testing.T) {
	t.Parallel()
	g := install(t, testcluster.Options{}, "--set", "policyObjects.languages.gatekeeper=shadow")
	define := func(definitions string) {
		g.apply(definitions)
		g.kubectl("wait crd --all --for=condition=Established")
	}
	define(definition("ConstraintTemplate", "constrainttemplates", "templates", "v1") + definition("AssignMetadata", "assignmetadata", "mutations", "v1"))
	g.adapterArgs = []string{"--sync-language", "gatekeeper=shadow"}
	g.start(1)

	// A template's kind comes to be served while Gavel runs.
	const onPods = `match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}`
	define(template("input.review.object.metadata.labels.forbidden") + definition("NoLabel", "nolabel", "constraints", "v1beta1"))
	g.apply("---\n{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: NoLabel, metadata: {name: pods}, spec: {" + onPods + "}}\n" +
		"---\n{apiVersion: mutations.gatekeeper.sh/v1, kind: AssignMetadata, metadata: {name: owner}, spec: {" + onPods + ", location: metadata.labels.owner, parameters: {assign: {value: platform}}}}\n")
	versions := func() string {
		return g.kubectl("get constrainttemplates,nolabel,assignmetadata -o jsonpath={.items[*].metadata.resourceVersion}")
	}
	owner := func() string {
		return g.kubectl("run web --image app -n shop --dry-run=server -o jsonpath={.metadata.labels.owner}")
	}
	before := versions()
	harness.Await(t, func() error {
		harness.Must(t, harness.TryPod(g.cluster, "shop", harness.Forbidden))
		for _, rule := range []string{"NoLabel/pods", "AssignMetadata/owner"} {
			if g.replicas[0].Server.Metric("gavel_rule_decisions_total", `rule="`+rule+`"`, `verdict="audit"`) == 0 {
				return errors.New(rule + " is not judged")
			}
		}
		return nil
	})
	if label := owner(); label != "" {
		t.Errorf("in shadow, a pod got the owner %q", label)
	}
	g.killAll()
	harness.Must(t, harness.TryPod(g.cluster, "shop", harness.Forbidden))

	g.adapterArgs = []string{"--sync-language", "gatekeeper=enforce"}
	g.start(1)
	isDenied := func() error {
		return harness.FailsWith(harness.TryPod(g.cluster, "shop", harness.Forbidden), "[pods] has the label", "NoLabel/pods")
	}
	harness.Await(t, isDenied)
	harness.Await(t, func() error { return harness.FailsWith(errors.New(owner()), "platform") })
	if after := versions(); after != before {
		t.Errorf("the resourceVersions went from %s to %s", before, after)
	}

	// An edit that Gavel cannot run is made while it is down.
	g.killAll()
	g.apply(template(`http.send({"url": input.review.name})`))
	g.start(1)
	harness.Await(t, isDenied)
	if status := harness.Run(t, "status", "--kubeconfig", g.cluster.Kubeconfig).Stdout; !strings.Contains(status, "nolabel is enforced as it was in generation 1") || !strings.Contains(status, "http.send") {
		t.Errorf("got %s", status)
	}
	pod := harness.Policies(t, "---\n{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {forbidden: x}}, spec: {containers: [{name: a, image: a}]}}")
	if checked := harness.Run(t, "check", pod, "--cluster-policies", "--kubeconfig", g.cluster.Kubeconfig); checked.ExitCode != 1 || !strings.Contains(checked.Stdout, "NoLabel/pods") {
		t.Errorf("got %+v", checked)
	}
	g.kubectl("delete crd nolabel.constraints.gatekeeper.sh")
	harness.Await(t, func() error { return harness.TryPod(g.cluster, "shop", harness.Forbidden) })
}
