package policyset

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/rules"
)

// paramsTaker is a language that can name its kinds of params before it compiles.
type paramsTaker interface {
	ParamKinds(documents []*rules.Object) []schema.GroupVersionKind
}

// shareParams makes params objects of the documents that one language owns and another takes as params.
// They stay their owner's too.
func (l *loader) shareParams() {
	for _, taker := range l.languages {
		takes, hasParams := taker.Language.(paramsTaker)
		if !hasParams {
			continue
		}
		taken := sets.New(takes.ParamKinds(objectsOf(taker.documents))...)
		for _, owner := range l.languages {
			for _, source := range owner.documents {
				if owner != taker && taken.Has(source.object.Kind()) {
					l.others = append(l.others, source)
				}
			}
		}
	}
}
