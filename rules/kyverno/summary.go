package kyverno

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/policy"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/unsupported"
)

// otherCause is that of a document which is refused, and asks for nothing that Gavel lacks.
const otherCause = "mistakes"

// SummarizeLint counts the documents that load as they are, and the others by cause. Each counts once.
func (language) SummarizeLint(documents []*manifest.Document, problems func(*manifest.Document) []manifest.Problem) []string {
	loading, refused, byCause := 0, 0, map[string]int{}
	for _, document := range documents {
		if object, err := rules.ParseObject(string(document.JSON)); err != nil || policy.IsPassedOver(object) {
			continue
		}
		if cause := causeOf(problems(document)); cause == "" {
			loading++
		} else {
			refused++
			byCause[cause]++
		}
	}
	if loading+refused == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("Kyverno's policies and exceptions: %d run unchanged, %d do not", loading, refused)}
	for _, cause := range slices.SortedFunc(maps.Keys(byCause), func(a, b string) int { return cmp.Or(byCause[b]-byCause[a], strings.Compare(a, b)) }) {
		lines = append(lines, fmt.Sprintf("%6d  %s", byCause[cause], cause))
	}
	return lines
}

func causeOf(problems []manifest.Problem) (cause string) {
	for _, problem := range problems {
		if feature, found := unsupported.In(problem.Message); found {
			return feature.Name
		}
		if !problem.Warning {
			cause = otherCause
		}
	}
	return cause
}
