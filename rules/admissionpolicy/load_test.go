package admissionpolicy_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

func describe(problems []admissionpolicy.Problem) string {
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = fmt.Sprint(problem.Document, " ", strictjson.Describe(problem.Err))
	}
	return strings.Join(lines, "\n")
}

func TestMistakesAreNamedAndPlaced(t *testing.T) {
	valid := bound(onConfigMaps+validations("true"), "")
	for want, documents := range map[string][]string{
		`0 spec.validatons: unknown field "validatons"; did you mean "validations"?`: bound(onConfigMaps+"validatons: []", ""),
		`did you mean "ValidatingAdmissionPolicy"?`:                                  {document("ValidatingAdmisionPolicy", "p", "")},
		`0 apiVersion: Unsupported value: "v2"`:                                      {strings.Replace(valid[0], "k8s.io/v1", "k8s.io/v2", 1)},
		`2 metadata.name: Duplicate value: "p"`:                                      {valid[0], valid[1], valid[0]},
		`0 spec.variables[1].name: Duplicate value: "a"`:                             bound(onConfigMaps+validations("true")+", variables: [{name: a, expression: '1'}, {name: a, expression: '2'}]", ""),
		"0 spec.validations[1].expression: compilation failed: ERROR: <input>:2:3: ": bound(onConfigMaps+validations("true", "true &&\n  objet.a"), ""),
		"the planner cannot handle this expression":                                  bound(onConfigMaps+validations("size({b'a': 1}) == 1"), ""),
		"the type checker cannot handle this expression":                             bound(onConfigMaps+validations("[?object.x] == []"), ""),
	} {
		bindings, problems := admissionpolicy.Compile(parse(t, documents...), rules.Environment{})
		if got := describe(problems); len(problems) != 1 || !strings.Contains(got, want) || bindings != nil {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestKubernetesVersionPinsTheLibraries(t *testing.T) {
	for _, c := range []struct{ version, expression, problem string }{
		{"", "isSemver('1.0.0')", ""},
		{"1.33", "isSemver('1.0.0')", "undeclared reference to 'isSemver'"},
		{"v1.34.3", "[1].sort() == [1]", "undeclared reference to 'sort'"},
		{"1.35", "[1].sort() == [1]", ""},
		{"1.29", "true", "must be from 1.30 to 1.37"},
		{"latest", "true", "must be from 1.30 to 1.37"},
	} {
		environment := rules.Environment{CEL: rules.CELOptions{KubernetesVersion: c.version}}
		_, problems := admissionpolicy.Compile(parse(t, bound(onConfigMaps+validations(c.expression), "")...), environment)
		if got := describe(problems); (got == "") != (c.problem == "") || !strings.Contains(got, c.problem) {
			t.Errorf("%s in %q: got %q, want %q", c.expression, c.version, got, c.problem)
		}
	}
}

func TestSharedExpressionIsCheckedAgainstEachPolicysVariables(t *testing.T) {
	policy := func(name, value string) string {
		return document("ValidatingAdmissionPolicy", name, onConfigMaps+validations("variables.a > 0")+`, variables: [{name: a, expression: "`+value+`"}]`)
	}
	_, problems := admissionpolicy.Compile(parse(t, policy("number", "1"), policy("text", "'1'")), rules.Environment{})
	if len(problems) != 1 || problems[0].Document != 1 {
		t.Errorf("got %q, want one problem, in the second policy", describe(problems))
	}
}

// BenchmarkCompile loads policies that share no expression, and reports the memory that they keep.
func BenchmarkCompile(b *testing.B) {
	const policies = 1000
	var texts []string
	for i := range policies {
		name := fmt.Sprint("p", i)
		texts = append(texts,
			document("ValidatingAdmissionPolicy", name, matching(`""`, "pods")+
				fmt.Sprintf(`variables: [{name: %s, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}], `, name)+
				validations(
					fmt.Sprintf("variables.%s.all(c, c.image.startsWith('registry-%d.example.com/') && !c.image.endsWith(':latest'))", name, i),
					fmt.Sprintf("has(object.metadata.labels) && 'team-%d' in object.metadata.labels", i))),
			document("ValidatingAdmissionPolicyBinding", name, "validationActions: [Deny], policyName: "+name))
	}
	documents := parse(b, texts...)
	before := liveBytes()
	var bindings []admissionpolicy.Binding
	for b.Loop() {
		if bindings, _ = admissionpolicy.Compile(documents, rules.Environment{}); len(bindings) != policies {
			b.Fatalf("got %d bindings", len(bindings))
		}
	}
	b.ReportMetric((liveBytes()-before)/policies, "kept-B/policy")
	runtime.KeepAlive(bindings)
	runtime.KeepAlive(documents)
}

func liveBytes() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
