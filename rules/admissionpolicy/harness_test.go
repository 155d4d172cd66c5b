package admissionpolicy_test

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

var (
	configMapKind = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	limitKind     = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Limit"}
)

const (
	takesConfigMap = "paramKind: {apiVersion: v1, kind: ConfigMap}, "
	takesLimit     = "paramKind: {apiVersion: example.com/v1, kind: Limit}, "

	limitCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: limits.example.com},
		spec: {group: example.com, scope: Namespaced, names: {kind: Limit, plural: limits}, versions: [{name: v1, served: true, storage: true,
		subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}},
		schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
		max: {type: integer, default: 3}, replicas: {type: integer}, free: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}]}}`
)

func parse(t testing.TB, texts ...string) (objects []*rules.Object) {
	t.Helper()
	for _, text := range texts {
		converted, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
		if err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		object, err := rules.ParseObject(string(converted))
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

func document(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

func resourceRules(groups, resources string) string {
	return fmt.Sprintf("{resourceRules: [{apiGroups: [%s], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s]}]}", groups, resources)
}

func matching(groups, resources string) string {
	return "matchConstraints: " + resourceRules(groups, resources) + ", "
}

var onConfigMaps = matching(`""`, "configmaps")

func validations(expressions ...string) string {
	items := make([]string, len(expressions))
	for i, expression := range expressions {
		items[i] = fmt.Sprintf("{expression: %q}", expression)
	}
	return "validations: [" + strings.Join(items, ", ") + "]"
}

func applies(expression string) string {
	return fmt.Sprintf("reinvocationPolicy: Never, mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}]", expression)
}

// bound gives a policy "p", of the kind that its spec implies, and its binding "b".
func bound(spec, bindingSpec string) []string {
	kind, actions := "ValidatingAdmissionPolicy", "validationActions: [Deny], "
	if strings.Contains(spec, "mutations:") {
		kind, actions = "MutatingAdmissionPolicy", ""
	}
	return []string{document(kind, "p", spec), document(kind+"Binding", "b", "policyName: p, "+actions+bindingSpec)}
}

func paramRef(fields string) string {
	return "paramRef: {parameterNotFoundAction: Deny, " + fields + "}, "
}

func compile(t testing.TB, documents []string, files ...string) []admissionpolicy.Binding {
	t.Helper()
	bindings, problems := admissionpolicy.Compile(parse(t, documents...), rules.Environment{Objects: parse(t, files...)})
	for _, problem := range problems {
		t.Fatal(problem.Err)
	}
	return bindings
}

type factsFunc func(rules.Query) (rules.Answer, error)

func (f factsFunc) Lookup(query rules.Query) (rules.Answer, error) { return f(query) }

func noFacts(t *testing.T) factsFunc {
	return func(query rules.Query) (rules.Answer, error) {
		t.Errorf("asked for %+v", query)
		return rules.Answer{}, nil
	}
}

func createConfigMap(t *testing.T, namespace, data string, facts factsFunc) *rules.Request {
	target := rules.Target{Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Kind: configMapKind}
	return &rules.Request{
		Operation: admissionv1.Create, Target: target, Requested: target, Namespace: namespace, Name: "x", Facts: facts,
		Object: parse(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {"+data+"}}")[0],
	}
}

// messages joins those of the findings and then the error's.
func messages(result rules.Result, err error) string {
	var texts []string
	for _, finding := range result.Findings {
		texts = append(texts, finding.Message)
	}
	if err != nil {
		texts = append(texts, "error: "+err.Error())
	}
	return strings.Join(texts, "\n")
}
