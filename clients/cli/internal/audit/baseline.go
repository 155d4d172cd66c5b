package audit

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

// Baseline holds the findings of an earlier audit.
type Baseline struct{ known map[baselineKey]bool }

type baselineKey struct {
	subject subjectKey
	finding findingKey
}

// ReadBaseline reads a report that was written as JSON.
func ReadBaseline(path string) (*Baseline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the baseline: %w", err)
	}
	defer func() { _ = file.Close() }()
	var earlier report.Report
	// PowerShell's > writes UTF-16.
	err = json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))).Decode(&earlier)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not the output of gavel audit -o json: %w", path, err)
	case earlier.Results == nil:
		return nil, fmt.Errorf("%s is not the output of gavel audit -o json: it has no results", path)
	}
	baseline := &Baseline{known: map[baselineKey]bool{}}
	for i := range earlier.Results {
		result := &earlier.Results[i]
		for j := range result.Findings {
			baseline.known[baselineKey{subjectOf(result), keyOf(&result.Findings[j], result.Name)}] = true
		}
	}
	return baseline, nil
}

// subtractFrom leaves only new findings, and no result for an object whose findings are all known.
// That something could not be judged is always reported.
func (b *Baseline) subtractFrom(audited *report.Report) {
	var kept []report.Result
	for _, result := range audited.Results {
		before := len(result.Findings)
		result.Findings = slices.DeleteFunc(result.Findings, func(finding report.Finding) bool {
			known := func(as *report.Finding) bool { return b.known[baselineKey{subjectOf(&result), keyOf(as, result.Name)}] }
			return !finding.Unknown && (known(&finding) || known(finding.Unredacted()))
		})
		audited.InBaseline += before - len(result.Findings)
		if result.Verdict = report.VerdictFrom(result.Findings); before == 0 || len(result.Findings) > 0 {
			kept = append(kept, result)
		}
	}
	audited.Results = kept
}
