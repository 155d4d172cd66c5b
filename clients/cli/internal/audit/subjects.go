package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

// subjectKey names what a result is about: an object, together with the pods that it controls.
type subjectKey struct {
	kind schema.GroupKind
	objectName
}

func subjectOf(result *report.Result) subjectKey {
	return subjectKey{schema.FromAPIVersionAndKind(result.APIVersion, result.Kind).GroupKind(), objectName{result.Namespace, result.Name}}
}

// findingKey is equal for one mistake as it shows in a workload's template and in each of its pods.
type findingKey struct{ rule, binding, code, field, message, actions string }

func keyOf(finding *report.Finding, subjectName string) findingKey {
	field := strings.TrimPrefix(finding.Field, "spec.jobTemplate.")
	field = strings.TrimPrefix(field, "spec.template.")
	// A message may name the object that it is about, which is another for each pod.
	words := strings.FieldsFunc(finding.Message, func(r rune) bool { return strings.ContainsRune(" \"'`/:,;()[]=", r) })
	for i, word := range words {
		if name := strings.TrimSuffix(word, "."); name == subjectName || finding.Via != nil && name == finding.Via.Name {
			words[i] = ""
		}
	}
	return findingKey{finding.Rule, finding.Binding, finding.Code, field, strings.Join(words, " "), fmt.Sprint(finding.Actions)}
}

type subject struct {
	report.Result
	// places has the index in Findings of each finding.
	places map[findingKey]int
}

// subjects gathers results, so that a controller is reported once and not for each of its pods.
type subjects map[subjectKey]*subject

// add takes an object's findings, as the controller's unless that is nil.
func (s subjects) add(result, controller *report.Result) {
	key := subjectOf(cmp.Or(controller, result))
	into := s[key]
	if into == nil {
		into = &subject{Result: *cmp.Or(controller, result)}
		into.Findings = nil
		s[key] = into
	}
	counted := map[findingKey]bool{}
	for _, finding := range result.Findings {
		if controller != nil {
			finding.Via = &report.Dependents{Kind: result.Kind, Name: result.Name, Count: 1}
		}
		key := keyOf(&finding, into.Name)
		if !counted[key] {
			into.merge(key, finding)
		}
		counted[key] = true
	}
}

func (s *subject) merge(key findingKey, finding report.Finding) {
	place, known := s.places[key]
	switch {
	case !known:
		if s.places == nil {
			s.places = map[findingKey]int{}
		}
		s.places[key], s.Findings = len(s.Findings), append(s.Findings, finding)
	case finding.Via == nil:
		s.Findings[place] = finding
	case s.Findings[place].Via != nil:
		s.Findings[place].Via.Count++
	}
}

// results are sorted by namespace, kind and name.
func (s subjects) results() []report.Result {
	results := make([]report.Result, 0, len(s))
	for _, subject := range s {
		slices.SortStableFunc(subject.Findings, func(a, b report.Finding) int { return cmp.Compare(a.Rule, b.Rule) })
		subject.Verdict = report.VerdictFrom(subject.Findings)
		results = append(results, subject.Result)
	}
	slices.SortFunc(results, func(a, b report.Result) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.APIVersion, b.APIVersion))
	})
	return results
}
