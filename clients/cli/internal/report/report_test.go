package report

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
)

// markup would act in a terminal, in XML, in HTML or in SARIF, if it were written as it is.
const markup = "\x1b[2J\n\u202e\x00]]></td><script>document.title='changed'</script>[link](https://example.com)"

func sample() *Report {
	deny, warn := []Action{ActionDeny}, []Action{ActionWarn}
	return &Report{
		Command: "gavel check", Revision: "3fa1c09b", Time: time.Unix(1800000000, 0),
		Results: []Result{
			{File: "my app/a#1.yaml", Line: 3, Kind: "Pod", Namespace: "shop", Name: "web", Verdict: Deny, Findings: []Finding{
				{Rule: "limits", Message: "required", Actions: warn},
				{Rule: "images", Field: "spec.image", Line: 9, Message: "foreign", Actions: deny, HelpURL: "https://wiki.example.com/images"},
			}},
			{File: "b.yaml", Line: 1, Kind: "Pod", Namespace: "lab", Name: markup, Verdict: Allow, Findings: []Finding{
				{Rule: "images", Message: markup, Exception: "vendor", HelpURL: "javascript:alert(1)"},
			}},
			{Source: "/api/v1/nodes/n", Kind: "Node", Name: "n", Verdict: Unknown, Findings: []Finding{
				{Rule: "zones", Message: "no state", Actions: deny, Failed: true, Unknown: true},
			}},
		},
		Errors: []Notice{{File: "c.yaml", Line: 4, Message: markup}},
	}
}

func written(t *testing.T, report *Report, format string) string {
	t.Helper()
	var output strings.Builder
	if err := report.Write(&output, io.Discard, format); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

func TestUsersTextCannotActOnATerminal(t *testing.T) {
	report := sample()
	report.Results[1].Original, report.Results[1].Object = []byte(`{"a\u001b[2J":{"b":1}}`), []byte(`{"a\u001b[2J":{"b":"\u202e"}}`)
	report.Results[1].Steps = []Step{{Rule: markup, Detail: markup, Read: []string{markup}, Exceptions: []ExceptionStep{{Name: markup}}}}
	var output strings.Builder
	if err := report.Write(&output, &output, FormatText); err != nil {
		t.Fatal(err)
	}
	if text := output.String(); strings.ContainsAny(text, "\x1b\u202e\x00") || !strings.Contains(text, `\x1b[2J\n\u202e`) {
		t.Errorf("%q", text)
	}
}

func TestAnEmptyReportHasListsAndNotNulls(t *testing.T) {
	for _, format := range []string{FormatJSON, FormatSARIF} {
		if text := written(t, &Report{}, format); strings.Contains(text, "null") || !strings.Contains(text, `"results": []`) {
			t.Errorf("%s:\n%s", format, text)
		}
	}
}

func TestSARIF(t *testing.T) {
	var log sarifLog
	if err := json.Unmarshal([]byte(written(t, sample(), FormatSARIF)), &log); err != nil {
		t.Fatal(err)
	}
	run := log.Runs[0]
	var got []string
	for _, result := range run.Results {
		place := result.Locations[0].Physical
		got = append(got, fmt.Sprint(run.Tool.Driver.Rules[result.RuleIndex].ID, " ", result.Level, " ", place.Artifact.URI, ":", place.Region.StartLine, " ", result.Suppressions))
		if strings.Contains(result.Message.Text, "](") {
			t.Errorf("the message has a link: %s", result.Message.Text)
		}
	}
	want := []string{
		"limits warning my%20app/a%231.yaml:3 []", "images error my%20app/a%231.yaml:9 []",
		"images note b.yaml:1 [{external exception vendor}]", "zones warning api/v1/nodes/n:1 []",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if invocation := run.Invocations[0]; invocation.Successful || len(invocation.Notifications) != 1 {
		t.Errorf("the broken file does not show: %+v", invocation)
	}
}

func TestJUnit(t *testing.T) {
	var suites struct {
		Tests    int `xml:"tests,attr"`
		Errors   int `xml:"errors,attr"`
		Failures []struct {
			Message string `xml:"message,attr"`
		} `xml:"testsuite>testcase>failure"`
		Output []string `xml:"testsuite>testcase>system-out"`
	}
	if err := xml.Unmarshal([]byte(written(t, sample(), FormatJUnit)), &suites); err != nil {
		t.Fatal(err)
	}
	if suites.Tests != 4 || suites.Errors != 2 || len(suites.Failures) != 1 ||
		!strings.HasPrefix(suites.Failures[0].Message, "images: spec.image: foreign") || !strings.Contains(suites.Output[0], "]]></td><script>") {
		t.Errorf("%+v", suites)
	}
}

func TestPolicyReportsAreSplitByNamespaceAndSize(t *testing.T) {
	report := sample()
	for range policyreport.MaxResults {
		report.Results = append(report.Results, Result{Namespace: "shop", Findings: report.Results[0].Findings[1:]})
	}
	report.Results = append(report.Results, Result{Namespace: "clean"})
	var got []string
	for _, text := range strings.Split(written(t, report, FormatPolicyReport), "---\n")[1:] {
		var document policyreport.Report
		if err := yaml.UnmarshalStrict([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		sum := document.Summary
		got = append(got, fmt.Sprint(document.Kind, " ", document.Metadata.Namespace, "/", document.Metadata.Name, " ", sum["fail"], sum["warn"], sum["error"], sum["skip"]))
	}
	want := []string{
		"ClusterPolicyReport /gavel 0 0 2 0", "PolicyReport clean/gavel 0 0 0 0", "PolicyReport lab/gavel 0 0 0 1",
		"PolicyReport shop/gavel 249 1 0 0", "PolicyReport shop/gavel-2 2 0 0 0",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
