package admissionpolicy_test

import (
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

func TestLint(t *testing.T) {
	var (
		onPods        = matching(`""`, "pods")
		onWorkloads   = matching(`"", apps`, "pods, deployments")
		onDeployments = matching("apps", "deployments")
		onLimits      = matching("example.com", "limits")
		fewReplicas   = validations("object.spec.replicas <= 5")
		knownImages   = validations("object.spec.containers.all(c, c.image == 'a')")
		valid         = bound(onPods+validations("true"), "")
	)
	for name, c := range map[string]struct {
		documents []string
		// want is part of the only warning, or empty for none.
		want string
	}{
		"a misspelt field": {bound(onPods+validations("size(object.spec.contaners) > 0"), ""),
			"0 spec.validations[0].expression: <input>:1:17: undefined field 'contaners'; did you mean \"containers\"?\n | size(object.spec.contaners) > 0\n | ................^"},
		"in a presence test":       {bound(onPods+validations("!has(oldObject.spec.hostPid)"), ""), `did you mean "hostPID"?`},
		"in an optional selection": {bound(onPods+validations("!object.spec.?hostPid.orValue(false)"), ""), `did you mean "hostPID"?`},
		"through a variable":       {bound(onPods+"variables: [{name: c, expression: object.spec.containers}], "+validations("variables.c.all(c, c.nam == '')"), ""), `did you mean "name"?`},
		"in a match condition":     {bound(onPods+`matchConditions: [{name: a, expression: "has(object.metadata.label)"}], `+validations("true"), ""), "spec.matchConditions[0].expression"},
		"in a custom resource":     {bound(onLimits+validations("object.spec.maxx > 1"), ""), `did you mean "max"?`},
		"in params":                {bound(onPods+takesLimit+validations("params.spec.maxx > 1"), paramRef("name: l")), `did you mean "max"?`},
		"in an apply configuration": {bound(onPods+applies("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', imag: 'b'}]}}"), ""),
			`undefined field 'imag'; did you mean "image"?`},
		"an atomic list": {bound(onPods+applies("Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'a', args: ['b']}]}}"), ""),
			"spec.initContainers.args is atomic"},
		"only the outermost atomic": {bound(onPods+applies("Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'a'}]}}"), ""), "spec.tolerations is atomic"},
		"an atomic item": {bound(onPods+applies("Object{spec: Object.spec{imagePullSecrets: [Object.spec.imagePullSecrets{name: 'a'}]}}"), ""),
			"spec.imagePullSecrets is atomic"},
		"lists that merge":           {bound(onPods+applies("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', env: []}]}}"), ""), ""},
		"a list that a schema keeps": {bound(onLimits+applies("Object{spec: Object.spec{free: Object.spec.free{list: [1]}}}"), ""), ""},
		"a wrong type":               {bound(onPods+validations("object.spec.hostPID == 'true'"), ""), "no matching overload for '_==_' applied to '(bool, string)'"},
		"a field of either kind":     {bound(onWorkloads+validations("object.kind == 'Pod' ? object.spec.hostPID == false : object.spec.template.spec.hostPID == false"), ""), ""},
		"a field of neither kind":    {bound(onWorkloads+validations("object.spec.template.spec.hostPid == false"), ""), `did you mean "hostPID"?`},
		"structs mixed":              {bound(onWorkloads+validations("(object.kind == 'Pod' ? object.spec : object.spec.template.spec).hostPID == false"), ""), ""},
		"a comparison with null":     {bound(onPods+validations("object.metadata.labels != null && oldObject == null"), ""), ""},
		"a quantity":                 {bound(onPods+validations("quantity(object.spec.overhead.cpu).isInteger()"), ""), ""},
		"fields that a schema keeps": {bound(onLimits+validations("object.spec.free.anything == object.metadata.name"), ""), ""},
		"a kind with no schema":      {bound(matching(`"", other.io`, "pods, widgets")+validations("object.spec.contaners == 1"), ""), ""},
		"the options of an exec":     {bound(matching(`""`, "pods/exec")+validations("object.command == [] && object.comand == []"), ""), `did you mean "command"?`},

		"a dangling binding": {append(valid, document("ValidatingAdmissionPolicyBinding", "c", "policyName: q, validationActions: [Deny]")),
			`2 spec.policyName: there is no ValidatingAdmissionPolicy "q"`},
		"a binding of the other kind": {append(valid, document("MutatingAdmissionPolicyBinding", "c", "policyName: p")), `there is no MutatingAdmissionPolicy "p"`},
		"an unbound policy":           {valid[:1], "no binding names this policy"},
		"a policy that does not load": {bound(onPods+validations("1 +"), ""), ""},

		"scale escapes":                   {bound(onDeployments+fewReplicas, ""), "`kubectl scale` escapes the check: also match UPDATE of deployments/scale"},
		"scale escapes a custom resource": {bound(onLimits+fewReplicas, ""), "limits/scale"},
		"scale is matched":                {bound(matching("apps", "deployments, deployments/scale")+fewReplicas, ""), ""},
		"scale escapes the binding": {bound(matching("apps", "deployments, deployments/scale")+fewReplicas, "matchResources: "+resourceRules("apps", "deployments")),
			"1 spec.matchResources: replicas is checked"},
		"debug escapes":                  {bound(onPods+knownImages, ""), "pods/ephemeralcontainers"},
		"debug is matched":               {bound(matching(`""`, "pods, pods/ephemeralcontainers")+knownImages, ""), ""},
		"debug cannot set what is asked": {bound(onPods+validations("object.spec.containers.all(c, has(c.livenessProbe))"), ""), ""},
	} {
		t.Run(name, func(t *testing.T) {
			warnings := admissionpolicy.Lint(parse(t, c.documents...), rules.Environment{Objects: parse(t, limitCRD)})
			if got := describe(warnings); len(warnings) != min(len(c.want), 1) || !strings.Contains(got, c.want) {
				t.Errorf("got %q\nwant %q", got, c.want)
			}
		})
	}
}
