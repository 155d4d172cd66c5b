package report

import (
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/internal/kube/severity"
)

var policyReportOutcomes = map[severity.Level]policyreport.Outcome{
	severity.Deny: policyreport.Fail, severity.Unknown: policyreport.Error,
	severity.Warn: policyreport.Warn, severity.Audit: policyreport.Warn, severity.Excused: policyreport.Skip,
}

// Reference points to the result's object.
func (r *Result) Reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, UID: types.UID(r.UID)}
}

// PolicyReportResult has no timestamp yet.
func (f *Finding) PolicyReportResult(about *Result) policyreport.Result {
	outcome := policyReportOutcomes[f.Severity()]
	if f.Failed && outcome != policyreport.Skip {
		outcome = policyreport.Error
	}
	return policyreport.NewResult(f.Rule, f.Code, outcome, f.Detail(), about.Reference())
}

// writePolicyReports writes PolicyReports for each namespace, and ClusterPolicyReports for the rest.
// One without findings still gets a report, so that applying it replaces an older one.
func (r *Report) writePolicyReports(output io.Writer) error {
	byNamespace := map[string][]policyreport.Result{}
	for i := range r.Results {
		result := &r.Results[i]
		results := byNamespace[result.Namespace]
		for _, finding := range result.Findings {
			converted := finding.PolicyReportResult(result)
			converted.Properties = map[string]string{"revision": r.Revision}
			results = append(results, converted)
		}
		byNamespace[result.Namespace] = results
	}
	for _, notice := range r.Errors {
		byNamespace[""] = append(byNamespace[""], policyreport.NewResult(policyreport.AuditPolicy, "", policyreport.Error, notice.Message))
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		results := byNamespace[namespace]
		for i := range results {
			results[i].Timestamp.Seconds = r.Time.Unix()
		}
		for _, document := range policyreport.WorkingGroup.Reports(namespace, "gavel", results, nil) {
			text, err := yaml.Marshal(document)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(output, "---\n%s", text); err != nil {
				return err
			}
		}
	}
	return nil
}
