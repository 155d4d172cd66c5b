package register

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/gavel-policy/gavel/internal/kube/selectors"
)

type term = metav1.LabelSelectorRequirement

// A selector accepts the labels that pass all of its terms.
type selector []term

var termOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.In: metav1.LabelSelectorOpIn, selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.NotIn: metav1.LabelSelectorOpNotIn, selection.NotEquals: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

var opposites = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
	metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
	metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
}

func parseSelector(text string) (parsed selector, err error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("the selector %q: %w", text, err)
	}
	for _, requirement := range requirements {
		// A webhook has no < or >. Leaving such a term out only widens the selector.
		if operator, known := termOperators[requirement.Operator()]; known {
			parsed = parsed.and(term{Key: requirement.Key(), Operator: operator, Values: requirement.Values().List()})
		}
	}
	return parsed, nil
}

func termText(t term) string {
	return fmt.Sprintf("%s %s (%s)", t.Key, t.Operator, strings.Join(t.Values, ","))
}

func opposite(t term) term {
	return term{Key: t.Key, Operator: opposites[t.Operator], Values: t.Values}
}

func (s selector) texts() []string {
	texts := make([]string, len(s))
	for i, t := range s {
		texts[i] = termText(t)
	}
	return texts
}

func (s selector) String() string { return strings.Join(s.texts(), ", ") }

// and returns a new selector, sorted and with no term twice.
func (s selector) and(terms ...term) selector {
	both := slices.Concat(s, terms)
	slices.SortFunc(both, func(a, b term) int { return strings.Compare(termText(a), termText(b)) })
	return slices.CompactFunc(both, func(a, b term) bool { return termText(a) == termText(b) })
}

// possible tells whether any labels pass.
func (s selector) possible() bool { return selectors.Satisfiable(s) }

// minus returns disjoint selectors that together accept what s does and other does not.
func (s selector) minus(other selector) (parts []selector) {
	for _, t := range other {
		if part := s.and(opposite(t)); part.possible() {
			parts = append(parts, part)
		}
		s = s.and(t)
	}
	return parts
}

func (s selector) within(other selector) bool { return len(s.minus(other)) == 0 }
