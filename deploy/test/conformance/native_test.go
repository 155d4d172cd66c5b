package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

// nativePolicy is a policy on the pod templates of one case, with its binding.
type nativePolicy struct {
	spec string
	// binding holds further fields of the binding's spec.
	binding string
}

func jsonPatches(operations ...string) string {
	mutations := make([]string, len(operations))
	for i, operation := range operations {
		mutations[i] = fmt.Sprintf(`{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{%s}]"}}`, operation)
	}
	return "mutations: [" + strings.Join(mutations, ", ") + "]"
}

func applies(expression string) string {
	return fmt.Sprintf(`mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}]`, expression)
}

func appliesToContainer(fields string) string {
	return applies("Object{template: Object.template{spec: Object.template.spec{containers: [Object.template.spec.containers{name: 'a', " + fields + "}]}}}")
}

func addLabel(key, value string) string {
	return fmt.Sprintf("op: 'add', path: '/metadata/labels/%s', value: %s", key, value)
}

const (
	once       = "reinvocationPolicy: Never, "
	ifNeeded   = "reinvocationPolicy: IfNeeded, "
	ignoring   = "failurePolicy: Ignore, "
	selectsNew = "matchResources: {objectSelector: {matchLabels: {new: x}}}"
	selectsOld = "matchResources: {objectSelector: {matchLabels: {old: x}}}"
	removeOld  = "op: 'remove', path: '/metadata/labels/old'"
	countRuns  = "op: 'add', path: '/metadata/labels/runs', value: object.metadata.labels.?runs.orValue('') + 'x'"
	needsOld   = `, matchConditions: [{name: old, expression: "object.metadata.labels.old == 'x'"}]`
	mayGetRoot = "authorizer.path('/').check('get').allowed()"
)

// nativeCases are corners that the recorded suites leave out. An API server runs a case's policies in no
// fixed order, so no case depends on one.
var nativeCases = map[string][]nativePolicy{
	"unknown-field-denies-under-ignore": {{spec: once + ignoring + jsonPatches("op: 'add', path: '/template/spec/contaners', value: 'x'")}},
	"wrong-type-denies-under-ignore":    {{spec: once + ignoring + jsonPatches(addLabel("a", "1"))}},
	"unknown-field-in-apply":            {{spec: once + applies("Object{template: Object.template{spek: 'x'}}")}},
	"atomic-list-in-apply":              {{spec: once + appliesToContainer("args: ['x']")}},
	"empty-list-in-apply":               {{spec: once + appliesToContainer("image: 'b', env: []")}},
	"optional-in-apply":                 {{spec: once + appliesToContainer("workingDir: object.metadata.labels.?old")}},
	"bad-quantity-in-apply-is-ignored": {{spec: once + ignoring +
		appliesToContainer("resources: Object.template.spec.containers.resources{limits: {'cpu': 'much'}}")}},
	"bad-quantity-denies-under-ignore": {{spec: once + ignoring + jsonPatches("op: 'add', path: '/template/spec/overhead', value: {'cpu': 'much'}")}},
	"negative-index":                   {{spec: once + jsonPatches("op: 'add', path: '/template/spec/containers/-1/image', value: 'b'")}},
	"next-mutation-sees-defaults": {{spec: once + jsonPatches(
		"op: 'add', path: '/template/spec/containers/-', value: {'name': 'b', 'image': 'b:1'}",
		addLabel("pull", "object.template.spec.containers[1].imagePullPolicy"))}},
	"next-mutation-sees-canonical-quantities": {{spec: once + jsonPatches(
		"op: 'add', path: '/template/spec/containers/0/resources/limits', value: {'cpu': '0.5'}",
		addLabel("cpu", "object.template.spec.containers[0].resources.limits.cpu"))}},
	"namespace-labels-as-a-value":    {{spec: once + jsonPatches("op: 'add', path: '/metadata/annotations', value: namespaceObject.metadata.labels")}},
	"authorizer-in-a-mutation":       {{spec: once + jsonPatches(addLabel("may", "string("+mayGetRoot+")"))}},
	"added-label-selects-no-binding": {{spec: once + jsonPatches(addLabel("new", "'x'"))}, {spec: ifNeeded + jsonPatches(countRuns), binding: selectsNew}},
	"removed-label-still-selects":    {{spec: once + jsonPatches(removeOld)}, {spec: ifNeeded + jsonPatches(countRuns), binding: selectsOld}},
	"condition-turns-false": {{spec: ifNeeded + jsonPatches(countRuns) +
		`, matchConditions: [{name: first, expression: "!has(object.metadata.labels.runs)"}]`}},
	"condition-fails-in-the-second-pass": {{spec: once + jsonPatches(removeOld) + needsOld}},
	"condition-failure-is-ignored":       {{spec: once + ignoring + jsonPatches(removeOld) + needsOld}},
	"added-label-selects-a-failing-condition": {
		{spec: once + jsonPatches(addLabel("new", "'x'"))},
		{spec: once + jsonPatches(countRuns) + `, matchConditions: [{name: c, expression: "object.absent == 1"}]`, binding: selectsNew},
	},
	"missing-params-of-a-mutation": {{
		spec:    once + jsonPatches(countRuns) + ", paramKind: {apiVersion: v1, kind: ConfigMap}",
		binding: "paramRef: {name: absent, parameterNotFoundAction: Deny}",
	}},
	"namespace-for-a-cluster-scoped-param": {{
		spec:    holds + ", paramKind: {apiVersion: v1, kind: Node}",
		binding: "paramRef: {name: a, namespace: default, " + alwaysAllowed + "}",
	}},
	"no-param-ref-gives-null": {{spec: `paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "params != null"}]`}},
	"no-authorizer-in-a-message": {{spec: `variables: [{name: may, expression: "` + mayGetRoot + `"}], ` +
		`validations: [{expression: "!variables.may", message: fallback, messageExpression: "string(variables.may)"}]`}},
	"no-authorizer-in-an-annotation": {{spec: `auditAnnotations: [{key: may, valueExpression: "string(` + mayGetRoot + `)"}]`}},
	"selectors-in-an-access-review": {{spec: `validations: [{expression: "!authorizer.group('').resource('pods')` +
		`.fieldSelector('spec.nodeName!=a,b=c').labelSelector('a in (b,c),!d').check('list').allowed()"}]`}},
	"failing-variable": {{spec: `variables: [{name: a, expression: object.a}, {name: b, expression: variables.a}], validations: [{expression: "variables.b == 1"}]`}},
	"maps-as-values": {{spec: `validations: [{expression: "false", messageExpression: "'%s %s %s'.format([object.metadata.labels, ` +
		`optional.ofNonZeroValue(object.template.metadata).hasValue(), {'old': 'x', 'kept': 'x'} == object.metadata.labels])"}]`}},
}

func (p nativePolicy) documents(name, objectName string) string {
	version, kind, actions := "v1", "ValidatingAdmissionPolicy", "validationActions: [Deny], "
	if strings.Contains(p.spec, "mutations:") {
		version, kind, actions = "v1beta1", "MutatingAdmissionPolicy", ""
	}
	match := `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates], resourceNames: [` + objectName + "]}]}, "
	return document(version, kind, name, match+p.spec) + document(version, kind+"Binding", name, "policyName: "+name+", "+actions+p.binding)
}

func podTemplate(t *testing.T, name string) *unstructured.Unstructured {
	return parseObject(t, "{apiVersion: v1, kind: PodTemplate, metadata: {name: "+name+", namespace: default, labels: {old: x, kept: x}}, "+
		"template: {spec: {containers: [{name: a, image: a}]}}}")
}

// admitted drops what the API server adds after admission.
func admitted(object *unstructured.Unstructured) *gavelv1.Object {
	for _, field := range []string{"uid", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	return encode(object.Object)
}

// installNatively returns once the API server enforces the policies, which it does in the order of their creation.
func installNatively(t *testing.T, policies string) {
	policies += nativePolicy{spec: once + jsonPatches(addLabel("new", "'x'"))}.documents("last", "last") +
		nativePolicy{spec: `validations: [{expression: "!has(object.metadata.labels.new)"}]`}.documents("last", "last")
	create(t, readObjects(t, writeFile(t, "native.yaml", policies))...)
	testcluster.Eventually(t, timeout, func() error {
		if _, err := dryRun(t, podTemplate(t, "last")); !apierrors.IsInvalid(err) {
			return fmt.Errorf("the last policies are not enforced yet: %w", err)
		}
		return nil
	})
}

func TestCornersAgreeWithAnAPIServer(t *testing.T) {
	names := slices.Sorted(maps.Keys(nativeCases))
	var policies string
	received := map[string]*gavelv1.Object{}
	for _, name := range names {
		for i, policy := range nativeCases[name] {
			policies += policy.documents(fmt.Sprintf("%s-%d", name, i), name)
		}
		defaulted, err := dryRun(t, podTemplate(t, name))
		if err != nil {
			t.Fatal(err)
		}
		received[name] = admitted(defaulted)
	}
	installNatively(t, policies)
	client := newClient(t, server.Options{Policies: []string{writeFile(t, "policies.yaml", policies)}}, reviewingSource{facts.NewFiles(), shared.Get(t)})

	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			want := recordedCase{answer: answer{Allowed: true}, Mutated: []byte("null")}
			stored, err := dryRun(t, podTemplate(t, name))
			if refusal, refused := errors.AsType[*apierrors.StatusError](err); refused {
				status := refusal.Status()
				want.answer = answer{Message: status.Message, Code: int(status.Code), Reason: string(status.Reason)}
			} else if err != nil {
				t.Fatal(err)
			} else {
				want.Mutated = []byte(admitted(stored).GetJson())
			}
			t.Logf("%s %s", want.Message, want.Mutated)
			result, err := client.Decide(t.Context(), &gavelv1.DecideRequest{Admission: &gavelv1.Admission{
				Operation: gavelv1.Operation_OPERATION_CREATE, Namespace: metav1.NamespaceDefault, Object: received[name],
				User: &gavelv1.User{Name: "admin", Groups: []string{"system:masters"}},
			}})
			if err != nil {
				t.Fatal(err)
			}
			if err := want.compare([]byte(received[name].GetJson()), result.Decision); err != nil {
				t.Errorf("%v\nfindings: %v", err, result.Decision.GetFindings())
			}
		})
	}
}
