package admissionpolicy_test

import (
	"fmt"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

// BenchmarkValidate runs 50 policies on one pod, for each way that an evaluation can go.
func BenchmarkValidate(b *testing.B) {
	pod := parse(b, `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "registry.example.com/app:1"}]}}`)[0]
	for _, c := range []struct {
		name, expression string
		findings         int
	}{
		{"allowed", "object.spec.containers.all(c, !c.image.startsWith('registry-%d'))", 0},
		{"denied", "object.spec.containers.all(c, c.image.startsWith('registry-%d'))", 1},
		{"handed-over", "object.spec.absent == %d", 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			var texts []string
			for i := range 50 {
				name := fmt.Sprint("p", i)
				texts = append(texts,
					document("ValidatingAdmissionPolicy", name, matching(`""`, "pods")+validations(fmt.Sprintf(c.expression, i))),
					document("ValidatingAdmissionPolicyBinding", name, "validationActions: [Deny], policyName: "+name))
			}
			bindings, problems := admissionpolicy.Compile(parse(b, texts...), rules.Environment{})
			if len(problems) > 0 {
				b.Fatal(problems)
			}
			b.ReportAllocs()
			for ctx := b.Context(); b.Loop(); {
				request := &rules.Request{Object: pod}
				for _, binding := range bindings {
					if result, err := binding.Rule.Validate(ctx, request); err != nil || len(result.Findings) != c.findings {
						b.Fatal(result, err)
					}
				}
			}
		})
	}
}
