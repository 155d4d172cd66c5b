package gatekeeper_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

// inBlocks has its rule on line 12, its library's on line 16, and its Constraint's parameters on line 24.
func inBlocks(rule, library, parameters string) string {
	return fmt.Sprintf(`apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: check}
spec:
  crd: {spec: {names: {kind: Check}, validation: {%s}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package check

      # A comment
      %s
    libs:
    - |
      package lib.shared
      %s
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Check
metadata: {name: a}
spec:
  parameters:
    names: [a]
    %s
`, limitsSchema, rule, library, parameters)
}

// expectOnly wants one problem, with each of the parts in "error LINE: MESSAGE" or "warning LINE: MESSAGE".
func expectOnly(t *testing.T, policies string, parts ...string) {
	t.Helper()
	var texts []string
	for _, problem := range server.Lint(servertest.Options(t, policies, gatekeeper.New()), time.Now()) {
		texts = append(texts, fmt.Sprintf("%s %d: %s", map[bool]string{false: "error", true: "warning"}[problem.Warning], problem.Line, problem.Message))
	}
	if len(texts) != 1 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(texts[0], part) }) {
		t.Errorf("got %q, want one problem with %q", texts, parts)
	}
}

func TestMistakesAreAtTheirLines(t *testing.T) {
	valid := saying("1")
	for _, c := range []struct{ rule, library, parameters, line, says string }{
		{rule: `violation[{"msg": }] { true }`, line: "12", says: "spec.targets[0].rego[line 4]: unexpected } token"},
		{rule: saying("unbound"), line: "12", says: "var unbound is unsafe"},
		{rule: saying("upper(1)"), line: "12", says: "upper: invalid argument"},
		{rule: `violation contains {"msg": "a"} if true`, line: "12", says: "unexpected : token"},
		{rule: "deny { true }", line: "9", says: `no rule named "violation"`},
		{rule: "import rego.v1\n      violation contains 1 if true", line: "12", says: "cannot import rego.v1"},
		{rule: saying("data.other.a"), line: "12", says: "cannot refer to data.other.a"},
		{rule: saying("data"), line: "12", says: "cannot refer to data"},
		{rule: valid, library: "f(a) { missing(a) }", line: "16", says: "libs[0][line 2]: undefined function missing"},
		{rule: valid, parameters: "max: many", line: "24", says: "must be of type integer"},
		{rule: valid, parameters: "max: 0", line: "24", says: "greater than or equal to 1"},
		{rule: valid, parameters: "mx: 1", line: "24", says: "spec.parameters.mx: unknown field"},
	} {
		expectOnly(t, inBlocks(c.rule, c.library, c.parameters), "error "+c.line+": ", c.says)
	}
}

func TestWhatCannotBeReplayedIsRefusedByName(t *testing.T) {
	for _, call := range []string{
		`http.send({})`, `net.lookup_ip_addr("a")`, `external_data({})`, `json.match_schema({}, {})`, `json.verify_schema({})`,
		`io.jwt.encode_sign({}, {}, {})`, `io.jwt.encode_sign_raw("", "", "")`,
		`crypto.x509.parse_and_verify_certificates("")`, `crypto.x509.parse_and_verify_certificates_with_options("", {})`,
	} {
		name, _, _ := strings.Cut(call, "(")
		expectOnly(t, inBlocks(saying(call), "", ""), "error 12: ", name+" is not supported")
		expectOnly(t, inBlocks(saying("1"), "unused := "+call, ""), "error 16: ", name+" is not supported")
	}
	expectOnly(t, inBlocks(`violation[{"msg": m}] { m := object.keys({}) with object.keys as http.send }`, "", ""), "error 12: ")
}

func TestMistakesNameTheDocumentAtFault(t *testing.T) {
	const inTemplate, inConstraint = `ConstraintTemplate "check": `, `Check "b": `
	good, echo := refusesAll+checkPods, regoOf(saying("1"))
	edited := func(old, now string) string { return strings.Replace(good, old, now, 1) }
	other := func(typeMeta string) string { return good + "---\n{" + typeMeta + ", metadata: {name: b}}" }
	for says, policies := range map[string]string{
		`Chek "b": kind: no ConstraintTemplate defines the kind "Chek"; did you mean "Check"?`: other("apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Chek"),
		`did you mean "constraints.gatekeeper.sh"?`:                                            other("apiVersion: constraint.gatekeeper.sh/v1beta1, kind: Check"),
		`has no version "v1"`:                                other("apiVersion: constraints.gatekeeper.sh/v1, kind: Check"),
		`Provider "b": kind: external data is not supported`: other("apiVersion: externaldata.gatekeeper.sh/v1beta1, kind: Provider"),
		`a Config must be named "config"`:                    other("apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config"),
		`SyncSet "more": spec.gvks[0]: Required`:             good + syncing("{kind: Pod}"),
		`Config "config": spec.match[0].processes[0]`:        good + configWith("match: [{processes: [hook]}]"),
		"the name is taken by another Check":                 good + checkWith("a", ""),
		"may not be more than 63":                            good + checkWith(strings.Repeat("b", 64), ""),

		inConstraint + `spec.enforcementAction: Unsupported value: "block"`: good + checkWith("b", "enforcementAction: block"),
		inConstraint + "spec.scopedEnforcementActions: Required":            good + checkWith("b", "enforcementAction: scoped"),
		inConstraint + `spec.params: unknown field`:                         good + checkWith("b", "params: {}"),
		inConstraint + "spec.match.namespaces[0]":                           good + checkWith("b", "match: {namespaces: [a*b]}"),
		inConstraint + "spec.parameters: unknown field":                     templateWith("v1", "", echo) + checkWith("b", "parameters: {a: 1}"),
		inConstraint + "spec.parameters: Invalid value: too few": templateWith("v1",
			`openAPIV3Schema: {type: object, properties: {a: {type: integer}}, x-kubernetes-validations: [{rule: self.a > 1, message: too few}]}`, echo) + checkWith("b", "parameters: {a: 1}"),

		inTemplate + "spec.crd.spec.validation.openAPIV3Schema.properties[a].type: Required": templateWith("v1", "openAPIV3Schema: {type: object, properties: {a: {}}}", echo) + checkPods,
		`must be the kind in lower case, "check"`:                                            edited("{name: check}", "{name: checks}"),
		inTemplate + "spec.targets[0].target: Unsupported":                                   edited("admission.k8s", "k8s"),
		inTemplate + "spec.targets: must have one entry, not 2":                              edited("targets: [", "targets: [{}, "),
		inTemplate + "spec.targets[0]: has no rego":                                          templateWith("v1", "", "code: [{engine: Other}]") + checkPods,
		inTemplate + "spec.targets[0].operations[0]":                                         templateWith("v1", "", `operations: ["*", CREATE], `+echo) + checkPods,
		inTemplate + "spec.targets[0].libs[0][line 1]: the name of a library":                templateWith("v1", "", `libs: ["package shared"], `+echo) + checkPods,
		"validations[0].expression: compilation failed":                                      inCEL(`validations: [{expression: "params.spec == null"}]`) + checkPods,
		"the name is reserved":                                                               inCEL(`variables: [{name: anyObject, expression: "1"}], validations: [{expression: "true"}]`) + checkPods,
		"a template has no authorizer": inCEL(`validations: [{expression: "true"}],
  matchCondition: [{name: a, expression: "authorizer.path('/').check('get').allowed()"}]`) + checkPods,

		inTemplate + "spec.targets[0]: reads data.inventory for Service, which is not synced: list it in a SyncSet": inRego(saying("data.inventory.namespace.shop[_].Service")) + checkPods,
		"reads data.inventory for v1 Node, which is not synced":                                                     inRego(saying("data.inventory.cluster.v1.Node")) + checkPods + syncing(syncedKinds),
		"reads data.inventory for v1 any kind, which is not synced":                                                 inRego(saying("[data.inventory.cluster.v1.Node, data.inventory.namespace.shop.v1[input.parameters.kind]]")) + checkPods,
		"no kind that it can reach is synced in a version that is served":                                           inRego(saying(`data.inventory.namespace.shop["extensions/v1beta1"].Ingress`)) + checkPods,
	} {
		expectOnly(t, policies, "error ", says)
	}
}

func TestWarnings(t *testing.T) {
	good := refusesAll + checkPods
	for says, policies := range map[string]string{
		`has no effect: unknown field "matchConditions"`:     inCEL(`matchConditions: [], validations: [{expression: "true"}]`) + checkPods,
		"the template allows everything":                     inCEL("") + checkPods,
		`did you mean "validation.gatekeeper.sh"?`:           good + checkWith("b", scoped(scopedTo("deny", "validating.gatekeeper.sh"))),
		`has no effect unless enforcementAction is "scoped"`: good + checkWith("b", "scopedEnforcementActions: ["+scopedTo("warn", `"*"`)+"]"),
		"a Constraint's settings go below spec":              good + checkWith("b", "}, parameters: {"),
		"a Constraint is cluster-scoped":                     good + checkWith("b, namespace: shop", ""),
		"matches nothing in the operations of its template":  good + checkWith("b", "match: {kinds: [{apiGroups: [''], kinds: [PodExecOptions]}]}"),
		"for v1 Secret, which is not synced, and so looks empty": annotated(inRego(saying("data.inventory.namespace.shop.v1[_]")),
			`[[{"groups": [""], "versions": ["v1"], "kinds": ["Secret"]}]]`) + checkPods + syncing(syncedKinds),
		"for Deployment, which is not synced, and so looks empty": inRego(saying("[data.inventory.cluster.v1.Namespace, data.inventory.namespace.shop[_].Deployment]")) +
			checkPods + syncing("{version: v1, kind: Namespace}, {version: v1, kind: Deployment}"),
		`kinds[0].kinds[1]: "pods" matches nothing; did you mean "Pod"?`: good + checkWith("b", "match: {kinds: [{apiGroups: [''], kinds: [Service, pods]}]}"),
		`Gatekeeper "b": kind: has no effect`:                            good + "---\n{apiVersion: operator.gatekeeper.sh/v1alpha1, kind: Gatekeeper, metadata: {name: b}}",
		"requires-sync-data]: has no effect":                             annotated(inRego(saying("data.inventory.cluster.v1.Node")), "Node") + checkPods,
	} {
		expectOnly(t, policies, "warning ", says)
	}
	expectOnly(t, inBlocks(saying("data.inventory.namespace[_].v1.Pod"), "own(ns) = data.inventory.namespace[ns].v1.Pod", ""), "warning 12: ", "the module unique")
}

func TestAnExportOfAClusterLoads(t *testing.T) {
	policies := fileText(t, "testdata/export.yaml")
	// Folders may repeat a document.
	policies += "---\n" + policies
	if problems := server.Lint(servertest.Options(t, policies, gatekeeper.New()), time.Now()); len(problems) > 0 {
		t.Error(problems)
	}
	decisionCases{"and judges": {policies: policies, want: []string{"[warn] Forbidden: the label owner is missing"}}}.run(t)
}
