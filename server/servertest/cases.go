package servertest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// Case is a request, and all that a module must make of it.
type Case struct {
	Name string
	// Settings is the Rule's spec.settings, as YAML or JSON.
	Settings string
	Request  Request

	// Denied, Warned and Excused list every finding as "FIELD CODE", or as "CODE" if it has no field, in any order.
	// A rule that could not judge gives the code Error.
	Denied, Warned, Excused []string
	// Mutated is the object after mutation, as YAML or JSON. Empty: it is unchanged.
	Mutated string
}

// Run runs each case as a subtest, with one enforcing Rule of the module.
// It also fails a mutation that changes its own output.
func Run(t *testing.T, module rules.Module, cases ...Case) {
	t.Helper()
	if len(cases) == 0 {
		t.Fatal("there are no cases")
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) { c.Check(t, module) })
	}
}

// Check runs one case, as Run does.
func (c Case) Check(t testing.TB, module rules.Module) {
	t.Helper()
	engine := New(t, fmt.Sprintf("{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: under-test}, spec: {module: %q, settings: %s}}",
		module.Name(), toJSON(t, c.Settings)), module)
	result := Decide(t, engine, c.Request)
	for _, expected := range []struct {
		what   string
		action gavelv1.Action
		want   []string
	}{
		{"denied", gavelv1.Action_ACTION_DENY, c.Denied},
		{"warned", gavelv1.Action_ACTION_WARN, c.Warned},
		{"excused", gavelv1.Action_ACTION_UNSPECIFIED, c.Excused},
	} {
		if got := result.Findings(expected.action); !slices.Equal(got, slices.Sorted(slices.Values(expected.want))) {
			t.Errorf("%s %q, want %q; the findings are %v", expected.what, got, expected.want, result.Decision.GetFindings())
		}
	}
	if got, want := toJSON(t, result.Object), toJSON(t, cmp.Or(c.Mutated, c.Request.Object)); got != want {
		t.Errorf("the object became %s, want %s", got, want)
	}
	again := c.Request
	again.Object, again.Phase = result.Object, gavelv1.Phase_PHASE_MUTATE
	if patch := Decide(t, engine, again).Decision.GetJsonPatch(); patch != "" && result.Decision.GetJsonPatch() != "" {
		t.Errorf("the mutation changes its own output: %s", patch)
	}
}

// Findings lists the findings that have the action, sorted and written as in a Case.
// ACTION_UNSPECIFIED lists the excused ones.
func (r Result) Findings(action gavelv1.Action) (texts []string) {
	for _, finding := range r.Decision.GetFindings() {
		if actions := finding.GetActions(); slices.Contains(actions, action) || len(actions) == 0 && action == gavelv1.Action_ACTION_UNSPECIFIED {
			texts = append(texts, strings.TrimSpace(finding.GetField()+" "+finding.GetCode()))
		}
	}
	slices.Sort(texts)
	return texts
}
