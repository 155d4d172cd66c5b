package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/server"
)

const (
	podRule       = `apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]`
	podMatch      = `matchConstraints: {resourceRules: [{` + podRule + `}]}`
	holds         = `validations: [{expression: "true"}]`
	emptyPatch    = `{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'test', path: '/a'}]"}}`
	alwaysAllowed = `parameterNotFoundAction: Allow`
)

func document(version, kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: admissionregistration.k8s.io/%s, kind: %s, metadata: {name: %q}, spec: {%s}}\n", version, kind, name, spec)
}

func repeated(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func borderlineDocuments() (documents []string) {
	add := func(version, kind, frame string, parts ...string) {
		for _, part := range parts {
			documents = append(documents, document(version, kind, "p", fmt.Sprintf(frame, part)))
		}
	}
	const validating, mutating = "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"
	for _, name := range []string{"", "Upper", "a.b", "a_b", strings.Repeat("a", 253), strings.Repeat("a", 254)} {
		documents = append(documents, document("v1", validating, name, podMatch+", "+holds))
	}
	add("v1", validating, "%s", holds, podMatch, "matchConstraints: {}, "+holds)
	add("v1", validating, podMatch+", "+holds+", %s",
		"failurePolicy: Ignore", "failurePolicy: fail", `failurePolicy: ""`, "failurPolicy: Fail",
		"paramKind: {}", "paramKind: {kind: A}", "paramKind: {apiVersion: v1}", "paramKind: {apiVersion: a/b/c, kind: A}", "paramKind: {apiVersion: a.io/, kind: A}",
		"paramKind: {apiVersion: A.io/v1, kind: A}", "paramKind: {apiVersion: a.io/1, kind: A}", "paramKind: {apiVersion: a.io/v1, kind: A.b}", "paramKind: {apiVersion: a.io/v1, kind: a-B}",
		"matchConditions: "+repeated(64, `{name: c%d, expression: "true"}`), "matchConditions: "+repeated(65, `{name: c%d, expression: "true"}`),
		`matchConditions: [{name: a, expression: "true"}, {name: a, expression: "true"}]`, `matchConditions: [{name: "a b", expression: "true"}]`,
		`matchConditions: [{name: a.io/b, expression: "namespaceObject == null"}]`, `matchConditions: [{expression: "true"}]`, `matchConditions: [{name: a, expression: " "}]`,
		`matchConditions: [{name: a, expression: "params == null"}]`, `paramKind: {apiVersion: v1, kind: ConfigMap}, matchConditions: [{name: a, expression: "params == null"}]`,
		`variables: [{name: a-b, expression: "1"}]`, `variables: [{name: namespace, expression: "1"}]`, `variables: [{name: _a, expression: "1"}]`, `variables: [{name: a}]`,
		`variables: [{name: a, expression: "1"}, {name: b, expression: "variables.a + 'x'"}]`, `variables: [{name: a, expression: "[1]"}, {name: b, expression: "variables.a[0] + 'x'"}]`,
		`variables: [{name: a, expression: "request.userInfo"}, {name: b, expression: "variables.a.nothing"}]`, `variables: [{name: a, expression: "JSONPatch{}"}]`,
		`variables: [{name: a, expression: "optional.of(1)"}, {name: b, expression: "variables.a + 1"}]`, `variables: [{name: a, expression: "[?object.x]"}]`,
		`variables: [{name: a, expression: "null"}, {name: b, expression: "variables.a + 1"}]`, `variables: [{name: a, expression: "duration('1s')"}, {name: b, expression: "variables.a + 1"}]`,
		"auditAnnotations: "+repeated(20, `{key: k%d, valueExpression: "null"}`), "auditAnnotations: "+repeated(21, `{key: k%d, valueExpression: "null"}`),
		`auditAnnotations: [{key: a, valueExpression: "null"}, {key: a, valueExpression: "null"}]`, `auditAnnotations: [{key: a/b, valueExpression: "null"}]`, `auditAnnotations: [{key: a}]`,
		`auditAnnotations: [{key: a, valueExpression: "authorizer.path('/').check('get').reason()"}]`,
		`auditAnnotations: [{key: a, valueExpression: "'`+strings.Repeat("a", 5118)+`'"}]`, `auditAnnotations: [{key: a, valueExpression: "'`+strings.Repeat("a", 5119)+`'"}]`)
	add("v1", validating, podMatch+", validations: [{%s}]",
		`expression: ""`, `expression: "true &&\ntrue"`, `expression: "true", message: " "`, `expression: "true", message: "a\n"`, `expression: "true", message: "a\rb"`,
		`expression: "true", messageExpression: " "`, `expression: "true", reason: ""`, `expression: "true", reason: RequestEntityTooLarge`,
		`expression: "isSemver('1.0.0')"`, `expression: "{'a': 1}.all(k, v, v > 0)"`, `expression: "[1].first().hasValue()"`, `expression: "[1].includes(1)"`, `expression: "duration('x') > duration('1s')"`)
	add("v1", validating, holds+", matchConstraints: {resourceRules: [{"+podRule+"}], %s}",
		"matchPolicy: exact", "objectSelector: {matchExpressions: [{key: a, operator: In}]}", "namespaceSelector: {matchLabels: {a: b c}}",
		"objectSelector: {matchExpressions: [{key: a, operator: In, values: [b c]}]}", "excludeResourceRules: [{}]")
	add("v1", validating, holds+", matchConstraints: {resourceRules: [{"+podRule+", %s}]}",
		"scope: Namespaced", "scope: namespaced", "resourceNames: [a, a]", "resourceNames: [a/b]", `resourceNames: [""]`)
	add("v1", validating, holds+", matchConstraints: {resourceRules: [{resources: [pods], %s}]}",
		`apiGroups: ["*", a], apiVersions: [v1], operations: [CREATE]`, `apiGroups: [a/v1], apiVersions: [V1], operations: ["*"]`, `apiGroups: [a], apiVersions: [""], operations: [CREATE]`,
		`apiGroups: [a], apiVersions: ["*", v1], operations: [CREATE]`, `apiGroups: [a], apiVersions: [v1], operations: ["*", CREATE]`, `apiGroups: [a], apiVersions: [v1], operations: [PATCH]`,
		`apiVersions: [v1], operations: [CREATE]`, `apiGroups: [a], operations: [CREATE]`, `apiGroups: [a], apiVersions: [v1]`)
	add("v1", validating, holds+`, matchConstraints: {resourceRules: [{apiGroups: [a], apiVersions: [v1], operations: [CREATE], resources: [%s]}]}`,
		``, `""`, `Pods`, `a, a`, `"*", a`, `a, "*"`, `"*", a/b`, `"*/*", a`, `"a/*", a/b`, `a/b, "a/*"`, `"*/b", a/b`, `"a/*", a`)
	add("v1", validating+"Binding", "%s", "validationActions: [Deny]", "policyName: P, validationActions: [Deny]",
		"policyName: p, validationActions: [Deny, Deny]", "policyName: p, validationActions: [deny]", "policyName: p, validationActions: [Warn, Audit]")
	add("v1", validating+"Binding", "policyName: p, validationActions: [Deny], %s",
		"matchResources: {}", "matchResources: {resourceRules: [{}]}", "paramRef: {"+alwaysAllowed+"}", "paramRef: {selector: {}, "+alwaysAllowed+"}",
		"paramRef: {name: a/b, "+alwaysAllowed+"}", "paramRef: {name: a, namespace: A B, "+alwaysAllowed+"}", "paramRef: {name: a, parameterNotFoundAction: Warn}",
		"paramRef: {selector: {matchLabels: {a: b c}}, "+alwaysAllowed+"}")
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		add(version, mutating, podMatch+", %s", "mutations: ["+emptyPatch+"]", "reinvocationPolicy: Always, mutations: ["+emptyPatch+"]", "reinvocationPolicy: Never")
		add(version, mutating, podMatch+", reinvocationPolicy: Never, mutations: [%s]", emptyPatch, "{}", "{patchType: Merge}", "{patchType: JSONPatch}", "{patchType: ApplyConfiguration}",
			`{patchType: JSONPatch, jsonPatch: {expression: "[]"}}`, `{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{a: 1}"}}`,
			`{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object.spec{}"}}`, `{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{}"}, jsonPatch: {}}`)
		add(version, mutating, podMatch+", reinvocationPolicy: Never, mutations: ["+emptyPatch+"], %s",
			`variables: [{name: a, expression: "Object{}"}]`, `variables: [{name: a, expression: "jsonpatch.escapeKey('a')"}]`,
			`variables: [{name: a, expression: "true"}], matchConditions: [{name: a, expression: variables.a}]`)
		add(version, mutating, "reinvocationPolicy: Never, mutations: ["+emptyPatch+"], matchConstraints: {resourceRules: [{"+podRule+"}], %s}",
			"excludeResourceRules: [{"+strings.Replace(podRule, "CREATE", "DELETE", 1)+"}]")
		add(version, mutating+"Binding", "policyName: p, %s", "paramRef: {name: a}", "validationActions: [Deny]",
			"matchResources: {resourceRules: [{"+strings.Replace(podRule, "CREATE", "DELETE", 1)+"}]}")
	}
	return documents
}

func TestLoadingRefusesJustWhatAnAPIServerRefuses(t *testing.T) {
	// A set needs one policy that does something.
	other := writeFile(t, "other.yaml", document("v1", "ValidatingAdmissionPolicy", "other", podMatch+", "+holds)+
		document("v1", "ValidatingAdmissionPolicyBinding", "other", "policyName: other, validationActions: [Deny]"))
	for _, text := range borderlineDocuments() {
		_, ours := server.New(server.Options{Policies: []string{other, writeFile(t, "policy.yaml", text)}})
		if _, theirs := dryRun(t, parseObject(t, text)); (ours == nil) != (theirs == nil) {
			t.Errorf("%.700s\nGavel: %v\nAPI server: %v", text, ours, theirs)
		}
	}
}

func TestWhatKubectlPrintsLoads(t *testing.T) {
	const unused = `matchResources: {objectSelector: {matchLabels: {never: set}}}`
	cluster := shared.Get(t)
	policies := document("v1", "ValidatingAdmissionPolicy", "printed", podMatch+", "+holds) +
		document("v1", "ValidatingAdmissionPolicyBinding", "printed", "policyName: printed, validationActions: [Deny], "+unused) +
		document("v1beta1", "MutatingAdmissionPolicy", "printed", podMatch+", reinvocationPolicy: Never, mutations: ["+emptyPatch+"]") +
		document("v1beta1", "MutatingAdmissionPolicyBinding", "printed", "policyName: printed, "+unused)
	if err := cluster.Apply(policies); err != nil {
		t.Fatal(err)
	}
	printed, err := cluster.Kubectl(policies, "get", "--filename=-", "--output=yaml", "--show-managed-fields")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := server.New(server.Options{Policies: []string{writeFile(t, "printed.yaml", printed)}}); err != nil {
		t.Errorf("%v\n%s", err, printed)
	}
}
