package audit

import (
	"cmp"
	"slices"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

type subject struct {
	report.Result
	// places has the index in Findings of each finding.
	places map[report.FindingKey]int
}

// subjects gathers results, so that a controller is reported once and not for each of its pods.
type subjects map[report.SubjectKey]*subject

// storedObject is the same in every API group that serves the object.
type storedObject struct{ kind, namespace, name, uid string }

// gather reports an object once, even if rules need it in two API groups.
func (a *auditor) gather(result, controller *report.Result) {
	if controller == nil && result.UID != "" {
		object := storedObject{result.Kind, result.Namespace, result.Name, result.UID}
		result.APIVersion = cmp.Or(a.apiVersions[object], result.APIVersion)
		a.apiVersions[object] = result.APIVersion
	}
	a.subjects.add(result, controller)
}

// add takes an object's findings, as the controller's unless that is nil.
func (s subjects) add(result, controller *report.Result) {
	key := cmp.Or(controller, result).Key()
	into := s[key]
	if into == nil {
		into = &subject{Result: *cmp.Or(controller, result)}
		into.Findings = nil
		s[key] = into
	}
	counted := map[report.FindingKey]bool{}
	for _, finding := range result.Findings {
		if controller != nil {
			finding.Via = &report.Dependents{Kind: result.Kind, Name: result.Name, Count: 1}
		}
		key := finding.Key(into.Name)
		if !counted[key] {
			into.merge(key, finding)
		}
		counted[key] = true
	}
}

func (s *subject) merge(key report.FindingKey, finding report.Finding) {
	place, known := s.places[key]
	switch {
	case !known:
		if s.places == nil {
			s.places = map[report.FindingKey]int{}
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
