package gatekeeper_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

var refusesAll = inRego(saying(`"no"`))

const limitsSchema = `openAPIV3Schema: {type: object, properties: {max: {type: integer, default: 3, minimum: 1}, names: {type: array, items: {type: string}}}}`

func TestParameters(t *testing.T) {
	echo := regoOf(saying("input.parameters"))
	strict := templateWith("v1", limitsSchema, echo)
	const untyped = "openAPIV3Schema: {properties: {names: {type: array, items: string}, limits: {properties: {max: {default: 3}}}}}"
	const undeclared = onPods + ", parameters: {names: [a], limits: {min: 0.5}, more: true}"
	const kept = `{"limits": {"max": 3, "min": 0.5}, "more": true, "names": ["a"]}`
	decisionCases{
		"get defaults":                  {policies: strict + checkWith("a", onPods+", parameters: {names: null}"), want: []string{`{"max": 3}`}},
		"get none when they are absent": {policies: strict + checkPods, want: []string{"{}"}},
		"may be empty with no schema":   {policies: templateWith("v1", "", echo) + checkWith("a", onPods+", parameters: {}"), want: []string{"{}"}},
		"get defaults in CEL": {
			policies: templateWith("v1", limitsSchema, "code: ["+celOf(`validations: [{expression: "variables.params.max != 3", message: three}]`)+"]") + checkWith("a", "parameters: {}"),
			want:     []string{"three"},
		},
		"are kept by an older version's schema": {policies: templateWith("v1alpha1", untyped, echo) + checkWith("a", undeclared), want: []string{kept}},
		"are kept by a legacy schema":           {policies: templateWith("v1", "legacySchema: true, "+untyped, echo) + checkWith("a", undeclared), want: []string{kept}},
	}.run(t)
}

func scopedTo(action, point string) string {
	return "{action: " + action + ", enforcementPoints: [{name: " + point + "}]}"
}

func scoped(actions ...string) string {
	return onPods + ", enforcementAction: scoped, scopedEnforcementActions: [" + strings.Join(actions, ", ") + "]"
}

func TestEnforcement(t *testing.T) {
	const exception = `---
{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: spared}, spec: {rules: [Check/a], owner: shop, reason: old, expires: "2999-01-01T00:00:00Z",
  match: {objectSelector: {matchLabels: {app: web}}}}}`
	decisionCases{
		"each action": {
			policies: refusesAll + checkWith("a", "enforcementAction: deny") + checkWith("b", "enforcementAction: warn") + checkWith("c", "enforcementAction: dryrun"),
			want:     []string{"no", "[warn] Forbidden: no", "[audit] Forbidden: no"},
		},
		"every action that is scoped to admission": {
			policies: refusesAll + checkWith("a", scoped(scopedTo("warn", "validation.gatekeeper.sh"), scopedTo("dryrun", `"*"`), scopedTo("deny", "audit.gatekeeper.sh"))) +
				checkWith("b", scoped(scopedTo("deny", "vap.k8s.io"))),
			want: []string{"[audit warn] Forbidden: no"},
		},
		"an Exception names the kind": {policies: refusesAll + checkPods + checkWith("b", onPods) + exception, want: []string{"[] Forbidden: no", "no"}},
		"one name in two kinds": {
			policies: refusesAll + checkPods + strings.NewReplacer("Check", "Other", "check", "other").Replace(refusesAll+checkPods), want: []string{"no", "no"},
		},
		"the Config excludes a namespace": {policies: refusesAll + checkPods + configWith(`match: [{excludedNamespaces: ["sh*"], processes: [webhook]}]`)},
		"but only from its processes": {
			policies: refusesAll + checkPods + configWith(`match: [{excludedNamespaces: [shop], processes: [audit, sync]}]`), want: []string{"no"},
		},
		"namespaceSelector reads the Namespace": {
			policies: refusesAll + checkWith("a", "match: {namespaceSelector: {matchLabels: {tier: gold}}}") +
				checkWith("b", "enforcementAction: warn, match: {namespaceSelector: {matchLabels: {tier: iron}}}"),
			request: servertest.Request{State: "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}"}, want: []string{"no"},
		},
		"a custom kind is judged, and no other of its group": {
			policies: refusesAll + checkWith("a", "match: {kinds: [{apiGroups: [example.com], kinds: [Widget]}]}") +
				checkWith("b", "enforcementAction: warn, match: {kinds: [{apiGroups: [example.com], kinds: [Gadget]}]}"),
			request: servertest.Request{Object: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}", State: widgetCRD}, want: []string{"no"},
		},
	}.run(t)
}

func TestAFindingHasGatekeepersLabel(t *testing.T) {
	findings := decideOnce(t, servertest.New(t, refusesAll+checkPods, gatekeeper.New()), podRequest("1")).GetFindings()
	if len(findings) != 1 || findings[0].GetRule() != "Check/a" || findings[0].GetLabel() != "[a]" {
		t.Errorf("got %v, want one finding of Check/a, labelled [a]", findings)
	}
}

func TestAnAuditIsItsOwnEnforcementPoint(t *testing.T) {
	template := templateWith("v1", "", "operations: [UPDATE], "+regoOf(saying("[input.review.operation, input.review.userInfo, input.review.name]")))
	policies := template + checkWith("a", scoped(scopedTo("warn", "audit.gatekeeper.sh"))) + checkWith("b", scoped(scopedTo("deny", "validation.gatekeeper.sh")))
	for process, want := range map[string][]string{"webhook": {`[warn] Forbidden: ["", {}, "web"]`}, "audit": nil} {
		options := servertest.Options(t, policies+configWith("match: [{excludedNamespaces: [shop], processes: ["+process+"]}]"), gatekeeper.New())
		options.Audit = true
		engine, err := server.New(options)
		if err != nil {
			t.Fatal(err)
		}
		if got := worded(servertest.Decide(t, engine, servertest.Request{Object: webPod}).Decision); !slices.Equal(got, want) {
			t.Errorf("with the namespace excluded from %s: got %q, want %q", process, got, want)
		}
	}
}

func TestAConstraintCanBeAnAdmissionPolicysParams(t *testing.T) {
	const generated = `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: generated}, spec: {
  paramKind: {apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Check}, validations: [{expression: "false", messageExpression: "'by ' + params.metadata.name"}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: generated},
  spec: {policyName: generated, validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Allow}}}
`
	decisionCases{
		"and then needs no template":    {policies: generated + checkPods, want: []string{"Invalid: by a"}},
		"and is still judged if it has": {policies: generated + checkPods + refusesAll, want: []string{"no", "Invalid: by a"}},
	}.run(t)
}
