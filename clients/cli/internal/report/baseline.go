package report

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Baseline holds the findings of an earlier run.
type Baseline struct{ known map[baselineKey]bool }

type baselineKey struct {
	subject SubjectKey
	finding FindingKey
}

// ReadBaseline reads a report that was written as JSON. The command names the reader, for a message.
func ReadBaseline(path, command string) (*Baseline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the baseline: %w", err)
	}
	defer func() { _ = file.Close() }()
	var earlier Report
	// PowerShell's > writes UTF-16.
	err = json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))).Decode(&earlier)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not the output of %s -o json: %w", path, command, err)
	case earlier.Results == nil:
		return nil, fmt.Errorf("%s is not the output of %s -o json: it has no results", path, command)
	}
	baseline := &Baseline{known: map[baselineKey]bool{}}
	for i := range earlier.Results {
		result := &earlier.Results[i]
		for j := range result.Findings {
			baseline.known[baselineKey{result.Key(), result.Findings[j].Key(result.Name)}] = true
		}
	}
	return baseline, nil
}

// SubtractFrom leaves only new findings, and no result for an object whose findings are all known.
// That something could not be judged is always reported.
func (b *Baseline) SubtractFrom(judged *Report) {
	var kept []Result
	for _, result := range judged.Results {
		before := len(result.Findings)
		result.Findings = slices.DeleteFunc(result.Findings, func(finding Finding) bool {
			known := func(as *Finding) bool { return b.known[baselineKey{result.Key(), as.Key(result.Name)}] }
			return !finding.Unknown && (known(&finding) || known(finding.Unredacted()))
		})
		judged.InBaseline += before - len(result.Findings)
		// An unknown verdict may rest on a fact that a finding's exception lacked.
		if result.Verdict != Unknown {
			result.Verdict = VerdictFrom(result.Findings)
		}
		if before == 0 || len(result.Findings) > 0 {
			kept = append(kept, result)
		}
	}
	judged.Results = kept
}
