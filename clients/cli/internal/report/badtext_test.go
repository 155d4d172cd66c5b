package report

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// awkwardTexts are what YAML takes for something else, broken UTF-8, and every character that is no letter or symbol.
func awkwardTexts() []string {
	texts := []string{markup, "---", "a\n---\nb", "null", "~", "yes", "0o17", "1e3", "<<", "=", "2027-03-01", "- a: b #", "'\"\\", " a ", "\xff\xc0\xed\xa0\x80", "\U0010ffff\U0001f600"}
	var run []rune
	for r := range rune(0x10000) {
		if !unicode.In(r, unicode.L, unicode.S, unicode.Co, unicode.Cs) {
			run = append(run, r)
		}
		if len(run) == 64 || r == 0xffff {
			texts, run = append(texts, string(run)), nil
		}
	}
	return texts
}

func TestNoTextBreaksAFormat(t *testing.T) {
	texts, report := awkwardTexts(), &Report{}
	for _, text := range texts {
		report.Results = append(report.Results, Result{
			Source: text, APIVersion: text, Kind: text, Namespace: "shop", Name: text, UID: text, Verdict: Deny,
			Findings: []Finding{{Rule: text, Code: text, Message: text, Actions: []Action{ActionDeny}}},
		})
	}
	report.Results = append(report.Results, Result{Namespace: markup + "\x7f", Findings: []Finding{{Field: markup, Exception: markup, Via: &Dependents{markup, markup, 1}}}})
	report.Errors = []Notice{{Message: strings.Join(texts, "")}}

	for _, format := range []string{FormatJSON, FormatSARIF} {
		if !json.Valid([]byte(written(t, report, format))) {
			t.Errorf("%s is not JSON", format)
		}
	}
	if err := xml.Unmarshal([]byte(written(t, report, FormatJUnit)), &struct{}{}); err != nil {
		t.Error(err)
	}
	if strings.ContainsFunc(written(t, report, FormatText), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
		t.Error("the text has a control character")
	}
	var results []policyreport.Result
	for _, text := range strings.Split("\n"+written(t, report, FormatPolicyReport), "\n---\n")[1:] {
		var document policyreport.Report
		if err := yaml.UnmarshalStrict([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		if document.Metadata.Namespace == "shop" {
			results = append(results, document.Results...)
		}
	}
	if len(results) != len(texts) {
		t.Fatalf("%d results of %d", len(results), len(texts))
	}
	for i, text := range texts {
		if got, want := results[i].Message, plaintext.Line(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
