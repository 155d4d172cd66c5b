package mutation

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
)

// shape is what a mutator takes a field for.
type shape string

const (
	shapeMap    shape = "a map"
	shapeSet    shape = "a set"
	shapeString shape = "a string"
)

// fieldOfKind is a field, whichever items lead to it.
type fieldOfKind struct {
	kind      schema.GroupVersionKind
	operation admissionv1.Operation
	path      string
}

type assumption struct {
	fieldOfKind
	shape shape
}

// assumptions lists the shapes that the mutator's location relies on, outermost first.
func (m *Mutator) assumptions() (all []assumption) {
	anyItems := slices.Clone(m.location)
	for depth, s := range m.location {
		assumed := m.target
		switch {
		case s.isItem:
			anyItems[depth].value = jsondoc.Value{}
			continue
		case depth+1 < len(m.location) && m.location[depth+1].isItem:
			assumed = shape(fmt.Sprintf("a list with the key %q", m.location[depth+1].name))
		case depth+1 < len(m.location):
			assumed = shapeMap
		case assumed == "":
			continue
		}
		path := anyItems[:depth+1].String()
		for _, operation := range writes {
			for _, kind := range m.kindsIn(operation) {
				all = append(all, assumption{fieldOfKind{kind, operation, path}, assumed})
			}
		}
	}
	return all
}

// findConflicts says of each mutator that disagrees with another about a field's shape where it does.
func findConflicts(mutators []*Mutator) map[*Mutator]*field.Error {
	type holder struct {
		name  string
		shape shape
	}
	// holders has the first mutator for each shape of a field.
	holders, assumptions := map[fieldOfKind][]holder{}, make([][]assumption, len(mutators))
	for i, m := range mutators {
		assumptions[i] = m.assumptions()
		for _, a := range assumptions[i] {
			if !slices.ContainsFunc(holders[a.fieldOfKind], func(h holder) bool { return h.shape == a.shape }) {
				holders[a.fieldOfKind] = append(holders[a.fieldOfKind], holder{m.Name, a.shape})
			}
		}
	}
	conflicts := map[*Mutator]*field.Error{}
	for i, m := range mutators {
		for _, a := range assumptions[i] {
			if at := slices.IndexFunc(holders[a.fieldOfKind], func(h holder) bool { return h.shape != a.shape }); at >= 0 {
				other := holders[a.fieldOfKind][at]
				conflicts[m] = strictjson.Mistake(locationPath, fmt.Sprintf("takes %s of kind %s for %s, and %s takes it for %s: neither runs until they agree",
					a.path, a.kind.Kind, a.shape, other.name, other.shape))
				break
			}
		}
	}
	return conflicts
}
