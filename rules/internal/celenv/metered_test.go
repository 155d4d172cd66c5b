package celenv_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/celgen"
)

func TestMeteredAgreesWithKubernetesEvaluator(t *testing.T) {
	var library celenv.Library
	environment := func(costLimit uint64) *celenv.Environment {
		made, err := library.For(rules.CELOptions{KubernetesVersion: "1.37", CostLimit: costLimit})
		if err != nil {
			t.Fatal(err)
		}
		return made
	}
	const costLimit, tries = 100_000, 1500
	plain, limited, random := environment(0), environment(costLimit), rand.New(rand.NewPCG(1, 2))
	generator, compared := celgen.New(plain.Env(), random), 0
	generator.Roots = []string{"object"}
	for range tries {
		source := generator.Expression(generator.Type(), 3)
		reference := plain.Compiler().Compile(source, field.NewPath("e"), celenv.Declarations{})
		metered := limited.Compiler().Compile(source, field.NewPath("e"), celenv.Declarations{})
		if reference == nil || metered == nil {
			continue
		}
		object, err := celenv.Encode(celgen.Object(random))
		if err != nil {
			t.Fatal(err)
		}
		input := celenv.Input{Request: &rules.Request{Object: object}}
		want, wantErr := input.Scope(t.Context(), celenv.Budget).Eval(reference)
		input.Meter = celenv.NewMeter(t.Context(), costLimit)
		got, err := input.Scope(t.Context(), celenv.Budget).Eval(metered)
		if wantErr != nil || err != nil {
			continue
		}
		compared++
		if (got.Err == nil) != (want.Err == nil) || got.Err == nil && types.Format(got.Value) != types.Format(want.Value) {
			t.Errorf("%s: got %v, want %v", strings.TrimSpace(source), got, want)
		}
	}
	if compared < tries/2 {
		t.Errorf("only %d of %d expressions were compared", compared, tries)
	}
}
