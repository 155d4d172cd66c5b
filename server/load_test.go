package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/server"
)

func matching(group, version, resource string) string {
	return fmt.Sprintf(`match: {resourceRules: [{apiGroups: [%q], apiVersions: [%q], resources: [%q], operations: [CREATE]}]}`, group, version, resource)
}

func TestMistakesAreRefusedWithTheirPlace(t *testing.T) {
	const header = "apiVersion: gavel.dev/v1\nkind: Rule\nmetadata:\n  name: images\nspec:\n  module: scripted\n"
	for want, policies := range map[string]string{
		`policies.yaml:7: Rule "images": spec.setings: unknown field "setings"; did you mean "settings"?`:    header + "  setings: {}\n",
		`policies.yaml:8: Rule "images": spec.settings.forbd: unknown field "forbd"; did you mean "forbid"?`: header + "  settings:\n    forbd: []\n",
		`policies.yaml:8: Rule "images": spec.settings.panic: must be true or false, not a string`:           header + "  settings:\n    panic: maybe\n",
		`policies.yaml:7: Rule "images": spec.mode: unknown mode "Enforce"; did you mean "enforce"?`:         header + "  mode: Enforce\n",
		`policies.yaml:8: Rule "images": spec.mode: the key is repeated`:                                     header + "  mode: warn\n  mode: audit\n",
		`policies.yaml:6: Rule "images": spec.module: unknown module "scriptd"; did you mean "scripted"?`:    strings.Replace(header, "scripted", "scriptd", 1),
		`policies.yaml:2: Rul "images": kind: unknown kind "Rul"; did you mean "Rule"?`:                      strings.Replace(header, "Rule", "Rul", 1),
		`policies.yaml:1: Rule "images": apiVersion: Unsupported value: "gavle.dev/v1"`:                      strings.Replace(header, "gavel", "gavle", 1),
		`the name is taken by the Rule at`:             header + rule("images", ""),
		`must be a plural in lower case`:               rule("r", matching("", "v1", "Pod")),
		`the core group is ""`:                         rule("r", matching("v1", "v1", "pods")),
		`matches nothing that module "pods-only"`:      strings.Replace(rule("r", matching("apps", "v1", "deployments")), "scripted", "pods-only", 1),
		`write the plural, "pods"`:                     rule("r", matching("", "v1", "pod")),
		`its API group is "apps"`:                      rule("r", matching("", "v1", "deployments")),
		`its operation is CONNECT`:                     rule("r", matching("", "v1", "pods/exec")),
		`it would apply in every namespace`:            header + exception("e, namespace: shop", "rules: [images]"),
		`rule "images": apiVersion: Unsupported value`: strings.NewReplacer("gavel.dev", "gavel.io", "Rule", "rule").Replace(header),
		`must be a time with its zone`:                 header + exception("e", `rules: [images], expires: "2027-03-01"`),
		`spec.matchConditions[0].expression`:           rule("r", "matchConditions: [{name: c, expression: '1 +'}]"),
		`no policies in`:                               "# nothing yet\n",
		`there is no Rule`:                             exception("e", "rules: [r]"),
		`in [v2], but "old" at`:                        rule("old", matching("autoscaling", "v1", "horizontalpodautoscalers")) + rule("new", matching("autoscaling", "v2", "horizontalpodautoscalers")),
	} {
		if _, err := server.New(optionsFor(t, policies)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got:  %v\nwant: %s", err, want)
		}
	}
}

func TestOtherVersionIsNeverSilentlyMissed(t *testing.T) {
	scaler := create(object("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: x}}"))
	inV1 := matching("autoscaling", "v1", "horizontalpodautoscalers")
	expect(t, call(t, load(t, rule("r", inV1)), scaler), "unknown", "r Error deny")
	expect(t, call(t, load(t, rule("r", strings.Replace(inV1, "{resourceRules", "{matchPolicy: Exact, resourceRules", 1))), scaler), "allow")
	// No API server has this version, so none would match the rule.
	expect(t, call(t, load(t, rule("r", matching("autoscaling", "v0", "horizontalpodautoscalers"))), scaler), "allow")
}

func TestLintReportsEverythingAtOnce(t *testing.T) {
	problems := server.Lint(optionsFor(t,
		rule("images", "mode: loud, helpURL: wiki"),
		exception("e", `rules: [image], expires: "2026-01-01T00:00:00Z"`),
		"---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: x}}\n"), testTime)
	wants := []string{"spec.mode", "spec.helpURL", "excuses every object", `did you mean "images"`, "expired", "has no effect"}
	if len(problems) != len(wants) {
		t.Fatalf("problems: %v", problems)
	}
	for i, want := range wants {
		if !strings.Contains(problems[i].Message, want) || problems[i].Warning != (i >= 2) {
			t.Errorf("problem %d is %+v, want %q", i, problems[i], want)
		}
	}
}

func TestLintFindsResourcesThatAreNotServed(t *testing.T) {
	const policy = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {validations: [{expression: 'true'}], %s}}\n" +
		"---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: p, validationActions: [Deny]}}\n"
	for want, policies := range map[string]string{
		`did you mean "deployments"`:   rule("r", matching("apps", "v1", "deploymnts")),
		`served in apiVersions ["v1"]`: rule("r", matching("apps", "v1beta1", "deployments")),
		`did you mean "scale"`:         rule("r", matching("apps", "v1", "deployments/scael")),
		`its API group is "apps"`:      fmt.Sprintf(policy, strings.Replace(matching("", "v1", "deployments"), "match", "matchConstraints", 1)),
	} {
		problems := server.Lint(optionsFor(t, policies, rule("custom", matching("example.com", "v1", "pod"))), testTime)
		if len(problems) != 1 || !problems[0].Warning || !strings.Contains(problems[0].Message, want) {
			t.Errorf("got %v, want one warning with %s", problems, want)
		}
	}
}

func TestRevisionFollowsContentNotLayout(t *testing.T) {
	revision := func(documents ...string) string {
		return call(t, load(t, documents...), create(configMap(""))).GetRevision()
	}
	a, b := rule("a", "mode: warn, failurePolicy: Fail"), rule("b", "")
	if revision(a, b) != revision(b, "# a comment\n", rule("a", "failurePolicy: Fail, mode: warn")) {
		t.Error("reordering changed the revision")
	}
	if revision(a, b) == revision(a, rule("b", "mode: audit")) {
		t.Error("a change kept the revision")
	}
}
