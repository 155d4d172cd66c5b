// Package selectors compiles label selectors, and reasons about them without any labels at hand.
package selectors

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Term is one requirement of a selector.
type Term = metav1.LabelSelectorRequirement

// Terms returns the requirements of all the selectors, matchLabels included. A selector may be nil.
func Terms(all ...*metav1.LabelSelector) (terms []Term) {
	for _, selector := range all {
		if selector == nil {
			continue
		}
		for key, value := range selector.MatchLabels {
			terms = append(terms, Term{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
		}
		terms = append(terms, selector.MatchExpressions...)
	}
	return terms
}

// Satisfiable reports whether any labels pass all the terms.
func Satisfiable(terms []Term) bool {
	byKey := map[string][]Term{}
	for _, term := range terms {
		byKey[term.Key] = append(byKey[term.Key], term)
	}
	for _, ofKey := range byKey {
		// It is enough to try no label, one value that no term names, and each value that one asks for.
		candidates := []*string{nil, new("not a label's value")}
		if at := slices.IndexFunc(ofKey, func(term Term) bool { return term.Operator == metav1.LabelSelectorOpIn }); at >= 0 {
			for i := range ofKey[at].Values {
				candidates = append(candidates, &ofKey[at].Values[i])
			}
		}
		if !slices.ContainsFunc(candidates, func(value *string) bool {
			return !slices.ContainsFunc(ofKey, func(term Term) bool { return !passes(term, value) })
		}) {
			return false
		}
	}
	return true
}

// passes judges a label's value, which is nil when there is no such label.
func passes(term Term, value *string) bool {
	holds := value != nil && (len(term.Values) == 0 || slices.Contains(term.Values, *value))
	return holds == (term.Operator == metav1.LabelSelectorOpIn || term.Operator == metav1.LabelSelectorOpExists)
}
