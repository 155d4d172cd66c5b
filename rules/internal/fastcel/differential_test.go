package fastcel_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules/internal/celgen"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the differential test")
	soak      = flag.Duration("soak", 0, "keep the differential test going for this long")
)

type counts struct{ rejected, values, errors, handedOver int }

func TestRandomExpressionsAgreeWithTheReference(t *testing.T) {
	seeds := uint64(40)
	if testing.Short() {
		seeds = 8
	}
	var total counts
	seed := *firstSeed
	for end := time.Now().Add(*soak); seed < *firstSeed+seeds || time.Now().Before(end); seed++ {
		compareRandomPolicies(t, seed, &total)
	}
	t.Logf("seeds %d to %d: %+v", *firstSeed, seed-1, total)
	if total.values < total.errors || total.values < 5*total.handedOver {
		t.Errorf("too few evaluations gave a value for the test to mean much: %+v", total)
	}
}

// compareRandomPolicies compiles a few policies together, so that they share subexpressions.
func compareRandomPolicies(t *testing.T, seed uint64, total *counts) {
	defer func() {
		if t.Failed() {
			t.Logf("repeat with -seed=%d", seed)
		}
	}()
	random := rand.New(rand.NewPCG(seed, 0))
	randomDocument := func() *jsondoc.Document {
		text, err := json.Marshal(celgen.Object(random))
		if err != nil {
			t.Fatal(err)
		}
		return parse(t, string(text))
	}
	generator, compiler := celgen.New(testEnv(), random), fastcel.NewCompiler()
	generator.Roots = []string{"object", "object", "object", "params", "facts", "typed"}
	type entry struct {
		*policy
		*expression
	}
	var entries []entry
	for range 2 {
		p := newPolicy(compiler, randomDocument())
		generator.Names = nil
		for i := range 20 {
			name := ""
			if i < 4 {
				name = fmt.Sprint("v", i)
			}
			e, err := p.add(name, generator.Expression(generator.Type(), 1+random.IntN(4)))
			switch {
			case err != nil:
				total.rejected++
			case name == "":
				entries = append(entries, entry{p, e})
			default:
				generator.Names = append(generator.Names, "variables."+name, "variables."+name, "has(variables."+name+")")
			}
		}
		generator.Forget()
	}
	for range 3 {
		r, facts := &request{randomDocument()}, []*jsondoc.Document{randomDocument(), randomDocument()}
		for _, e := range entries {
			switch result, sure := e.compare(t, e.expression, r, facts[random.IntN(2)]); {
			case !sure:
				total.handedOver++
			case result == "error":
				total.errors++
			default:
				total.values++
			}
		}
	}
}
