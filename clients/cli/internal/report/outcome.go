package report

import (
	"slices"

	"github.com/gavel-policy/gavel/clients/cli/internal/simulator"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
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
		finding := findingOf(found.Finding)
		if found.Place != "" {
			finding.Line = document.LineOf(found.Place)
		}
		if via := found.Via; via != nil {
			finding.Via = &Dependents{via.Kind, via.Name, int(via.Count)}
		}
		result.Findings = append(result.Findings, finding)
	}
	for _, taken := range outcome.Steps {
		step := stepOf(taken.Step)
		step.Child = taken.Child
		result.Steps = append(result.Steps, step)
	}
	if !slices.Equal(outcome.Received, outcome.Final) {
		result.Original, result.Object = outcome.Received, outcome.Final
	}
	result.Redact(outcome.Redactor)
	return result
}
