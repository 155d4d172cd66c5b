package differential

import (
	"math/rand/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// generator draws values, which are faulty at the rate given.
type generator struct {
	*rand.Rand
	faultRate float64
}

func (g *generator) chance(probability float64) bool { return g.Float64() < probability }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// maybeInvalid returns the good value, or now and then a doubtful one.
func maybeInvalid[T any](g *generator, good T, doubtful ...T) T {
	if g.chance(g.faultRate) {
		return pick(g, doubtful...)
	}
	return good
}

func maybe[T any](g *generator, value T) *T { return pick(g, nil, &value) }

func editMetadata(g *generator, meta *metav1.ObjectMeta) {
	meta.Labels = maybeInvalid(g, pick(g, nil, map[string]string{"team": "a"}), map[string]string{"team": "a b"}, map[string]string{"-": ""})
	meta.Finalizers = maybeInvalid(g, nil, []string{"cleanup"}, []string{"a/b/c"})
}
