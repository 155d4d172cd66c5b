package admissionpolicy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

func TestConditionsUnderACostLimit(t *testing.T) {
	const loop = "[1, 2, 3, 4, 5, 6, 7, 8, 9].all(i, i > 0)"
	for name, c := range map[string]struct {
		expressions []string
		want        string
	}{
		"within the limit":      {[]string{loop, "request.name == 'b'"}, "c1 <nil>"},
		"past it together":      {slices.Repeat([]string{loop}, 4), "the cost limit of 200 is exceeded"},
		"past it after a false": {append([]string{"false"}, slices.Repeat([]string{loop}, 4)...), "the cost limit of 200 is exceeded"},
		"the authorizer":        {[]string{"authorizer.path('/').check('get').allowed()"}, "cannot use authorizer"},
		"slow to compile":       {[]string{"[0]" + strings.Repeat(".map(x, {x: x})", 6) + " != []"}, "limit of 12 parts"},
	} {
		var sources []registrationv1.MatchCondition
		for i, expression := range c.expressions {
			sources = append(sources, registrationv1.MatchCondition{Name: fmt.Sprint("c", i), Expression: expression})
		}
		conditions, errs := admissionpolicy.CompileConditions(sources, field.NewPath("matchConditions"), rules.Environment{CEL: rules.CELOptions{CostLimit: 200}})
		got := fmt.Sprint(errs)
		if len(errs) == 0 {
			got = fmt.Sprintln(conditions.Match(t.Context(), &rules.Request{Name: "a"}))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
