package report

import (
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/kube/severity"
)

// resultsPerPolicyReport keeps a report within the 256 KiB annotation in which kubectl apply stores a copy.
const resultsPerPolicyReport = 250

type policyReport struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta    `json:"metadata"`
	Summary         map[string]int       `json:"summary"`
	Results         []policyReportResult `json:"results,omitempty"`
}

type policyReportResult struct {
	Source     string                   `json:"source"`
	Policy     string                   `json:"policy"`
	Rule       string                   `json:"rule,omitempty"`
	Result     string                   `json:"result"`
	Message    string                   `json:"message"`
	Timestamp  metav1.Timestamp         `json:"timestamp"`
	Resources  []corev1.ObjectReference `json:"resources,omitempty"`
	Properties map[string]string        `json:"properties,omitempty"`
}

var policyReportOutcomes = map[severity.Level]string{
	severity.Deny: "fail", severity.Unknown: "error", severity.Warn: "warn", severity.Audit: "warn", severity.Excused: "skip",
}

// writePolicyReports writes PolicyReports for each namespace, and ClusterPolicyReports for the rest.
// One without findings still gets a report, so that applying it replaces an older one.
func (r *Report) writePolicyReports(output io.Writer) error {
	timestamp := metav1.Timestamp{Seconds: r.Time.Unix()}
	byNamespace := map[string][]policyReportResult{}
	for i := range r.Results {
		result := &r.Results[i]
		results := byNamespace[result.Namespace]
		for _, finding := range result.Findings {
			outcome := policyReportOutcomes[finding.Severity()]
			if finding.Failed && outcome != "skip" {
				outcome = "error"
			}
			results = append(results, policyReportResult{
				Source: "gavel", Policy: finding.Rule, Rule: finding.Code, Result: outcome, Message: finding.Detail(), Timestamp: timestamp,
				Resources: []corev1.ObjectReference{{
					APIVersion: result.APIVersion, Kind: result.Kind, Namespace: result.Namespace, Name: result.Name, UID: types.UID(result.UID),
				}},
				Properties: map[string]string{"revision": r.Revision},
			})
		}
		byNamespace[result.Namespace] = results
	}
	for _, notice := range r.Errors {
		byNamespace[""] = append(byNamespace[""], policyReportResult{
			Source: "gavel", Policy: "gavel-audit", Result: "error", Message: notice.Message, Timestamp: timestamp,
		})
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		results := byNamespace[namespace]
		for part := 0; part == 0 || len(results) > 0; part++ {
			size := min(len(results), resultsPerPolicyReport)
			text, err := yaml.Marshal(newPolicyReport(namespace, part, results[:size]))
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(output, "---\n%s", text); err != nil {
				return err
			}
			results = results[size:]
		}
	}
	return nil
}

func newPolicyReport(namespace string, part int, results []policyReportResult) policyReport {
	document := policyReport{
		TypeMeta: metav1.TypeMeta{APIVersion: "wgpolicyk8s.io/v1alpha2", Kind: "PolicyReport"},
		Metadata: metav1.ObjectMeta{Name: "gavel", Namespace: namespace, Labels: map[string]string{"app.kubernetes.io/managed-by": "gavel"}},
		Summary:  map[string]int{"pass": 0, "fail": 0, "warn": 0, "error": 0, "skip": 0},
		Results:  results,
	}
	if namespace == "" {
		document.Kind = "ClusterPolicyReport"
	}
	if part > 0 {
		document.Metadata.Name = fmt.Sprintf("gavel-%d", part+1)
	}
	for _, result := range results {
		document.Summary[result.Result]++
	}
	return document
}
