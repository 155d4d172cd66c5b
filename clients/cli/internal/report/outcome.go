package report

import (
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/simulator"
)

// ResultOf gives an outcome its lines in the document, and takes the credentials out.
func ResultOf(outcome *simulator.Outcome) Result {
	document := outcome.Document
	result := Result{
		Source: document.Source(), File: document.File, Line: document.Line,
		APIVersion: outcome.APIVersion, Kind: outcome.Kind, Namespace: outcome.Namespace, Name: outcome.Name,
		Operation: admissions.OperationName(outcome.Operation), Verdict: verdictNamed(outcome.Verdict), NotJudged: outcome.NotJudged,
	}
	for _, found := range outcome.Findings {
		finding := findingOf(found)
		finding.Line = outcome.LineOf(found)
		if via := found.GetVia(); via != nil {
			finding.Via = &Dependents{via.GetKind(), via.GetName(), int(via.GetCount())}
		}
		result.Findings = append(result.Findings, finding)
	}
	for _, taken := range outcome.Steps {
		result.Steps = append(result.Steps, stepOf(taken))
	}
	if !slices.Equal(outcome.Received, outcome.Final) {
		result.Original, result.Object = outcome.Received, outcome.Final
	}
	if outcome.Redactor != nil {
		result.Redact(outcome.Redactor)
	}
	return result
}
