package cel_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

func TestCompiledAgreesWithKubernetesEvaluator(t *testing.T) {
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {a: x, b: "y"}},
  spec: {template: {spec: {containers: [{name: a, image: good}, {name: b, image: bad}, {name: c, image: worse}]}}}}`
	for _, c := range []struct {
		name, validation string
		findings         int
		handedOver       bool
	}{
		{"each item is new", `{forEach: allContainers, expression: "item.image.upperAscii() == variables.first", messageExpression: "item.image.upperAscii() + string(key)"}`, 2, false},
		{"the other names", `{expression: "podMetadata.size() > 0 || now.getFullYear() != 2030 || request.namespace != 'shop' || oldObject != null || object.kind == ''"}`, 1, false},
		{"an error after a finding", `{forEach: allContainers, expression: "item.name == 'c' && item.missing"}`, 3, true},
		{"a message that fails", `{expression: "false", messageExpression: "podSpec.missing"}`, 1, true},
		{"a result that is not a boolean", `{expression: "object.kind"}`, 1, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			settings := parse(t, fmt.Sprintf(`{appliesTo: podSpec, variables: [{name: first, expression: "podSpec.containers[0].image.upperAscii()"}], validations: [%s]}`, c.validation))
			findings := func(options rules.CELOptions) []rules.Finding {
				rule, err := cel.New().Compile(rules.Settings{Values: settings, Environment: rules.Environment{CEL: options}})
				if err != nil {
					t.Fatal(err)
				}
				request := creating(t, deployment)
				request.Now = time.Date(2030, 6, 1, 0, 0, 0, 0, time.UTC)
				result, err := rule.Validate(t.Context(), request)
				if err != nil {
					t.Fatal(err)
				}
				return result.Findings
			}
			var handOvers []bool
			note := func(handedOver bool) { handOvers = append(handOvers, handedOver) }
			want, got := findings(rules.CELOptions{ReferenceOnly: true, Evaluated: note}), findings(rules.CELOptions{Evaluated: note})
			if difference := cmp.Diff(want, got); difference != "" || len(got) != c.findings {
				t.Errorf("%d findings, want %d (-reference +compiled):\n%s", len(got), c.findings, difference)
			}
			if !cmp.Equal(handOvers, []bool{c.handedOver}) {
				t.Errorf("hand-overs: got %v, want [%v]", handOvers, c.handedOver)
			}
		})
	}
}
