package differential

import (
	"math/rand/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dice draws values, which are faulty at the rate given.
type dice struct {
	*rand.Rand
	faultRate float64
}

func (d *dice) chance(probability float64) bool { return d.Float64() < probability }

func pick[T any](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// spoil returns the good value, or now and then a doubtful one.
func spoil[T any](d *dice, good T, doubtful ...T) T {
	if d.chance(d.faultRate) {
		return pick(d, doubtful...)
	}
	return good
}

func maybe[T any](d *dice, value T) *T { return pick(d, nil, &value) }

func editMetadata(d *dice, meta *metav1.ObjectMeta) {
	meta.Labels = spoil(d, pick(d, nil, map[string]string{"team": "a"}), map[string]string{"team": "a b"}, map[string]string{"-": ""})
	meta.Finalizers = spoil(d, nil, []string{"cleanup"}, []string{"a/b/c"})
}
