// Package policyreport has the reports of wgpolicyk8s.io and openreports.io, which share a schema.
package policyreport

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// API is a group's two kinds of report.
type API struct{ Namespaced, Cluster kinds.Resource }

// WorkingGroup is the older API, which most tools read.
var WorkingGroup = API{
	kinds.Resource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: "PolicyReport", Name: "policyreports", Namespaced: true},
	kinds.Resource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: "ClusterPolicyReport", Name: "clusterpolicyreports"},
}

// APIs are in order of preference.
var APIs = []API{WorkingGroup, {
	kinds.Resource{Group: "openreports.io", Version: "v1alpha1", Kind: "Report", Name: "reports", Namespaced: true},
	kinds.Resource{Group: "openreports.io", Version: "v1alpha1", Kind: "ClusterReport", Name: "clusterreports"},
}}

// In gives the resource for a namespace's reports or, with none, for the cluster's.
func (a API) In(namespace string) kinds.Resource {
	if namespace == "" {
		return a.Cluster
	}
	return a.Namespaced
}

// Outcome is a result's status.
type Outcome string

// Gavel lists no Pass.
const (
	Pass  Outcome = "pass"
	Fail  Outcome = "fail"
	Warn  Outcome = "warn"
	Error Outcome = "error"
	Skip  Outcome = "skip"
)

const (
	// AuditPolicy stands in for the policy of a result that is about the audit itself.
	AuditPolicy = "gavel-audit"
	// OmittedAnnotation counts the results that a report's summary has and its list lacks.
	OmittedAnnotation = "gavel.dev/omitted-results"

	maxMessageBytes = 4096
	maxNameBytes    = 512
)

// Report is of any of the four kinds.
type Report struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Summary         map[Outcome]int   `json:"summary"`
	Results         []Result          `json:"results,omitempty"`
}

// Result is one finding.
type Result struct {
	Source     string                   `json:"source"`
	Policy     string                   `json:"policy"`
	Rule       string                   `json:"rule,omitempty"`
	Result     Outcome                  `json:"result"`
	Message    string                   `json:"message"`
	Timestamp  metav1.Timestamp         `json:"timestamp"`
	Resources  []corev1.ObjectReference `json:"resources,omitempty"`
	Properties map[string]string        `json:"properties,omitempty"`
}

// NewResult takes any text. It spells out what YAML refuses or a terminal obeys, and keeps a result far smaller than a report.
func NewResult(policy, rule string, outcome Outcome, message string, about ...corev1.ObjectReference) Result {
	result := Result{Source: "gavel", Policy: Name(policy), Rule: Name(rule), Result: outcome, Message: plain(message, maxMessageBytes)}
	for _, object := range about {
		result.Resources = append(result.Resources, corev1.ObjectReference{
			APIVersion: Name(object.APIVersion), Kind: Name(object.Kind), Namespace: Name(object.Namespace), Name: Name(object.Name),
			UID: types.UID(Name(string(object.UID))),
		})
	}
	return result
}

// Name gives a name as a result has it.
func Name(name string) string { return plain(name, maxNameBytes) }

func plain(text string, limit int) string {
	if text = plaintext.Line(text); len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

// PartName names a report that is split. Parts count from 0.
func PartName(name string, part int) string {
	if part == 0 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, part+1)
}

// Reports gives at least one report. The summaries add up to all the results, even if some are cut.
func (a API) Reports(namespace, name string, results []Result, earlier Placement) []Report {
	parts, omitted := split(results, earlier)
	reports := make([]Report, len(parts))
	for i, part := range parts {
		reports[i] = Report{
			TypeMeta: metav1.TypeMeta{APIVersion: a.In(namespace).APIVersion(), Kind: a.In(namespace).Kind},
			Metadata: metav1.ObjectMeta{Name: PartName(name, i), Namespace: Name(namespace), Labels: map[string]string{"app.kubernetes.io/managed-by": "gavel"}},
			Summary:  map[Outcome]int{Pass: 0, Fail: 0, Warn: 0, Error: 0, Skip: 0},
			Results:  part,
		}
		reports[i].count(part)
	}
	if len(omitted) > 0 {
		reports[0].count(omitted)
		metav1.SetMetaDataAnnotation(&reports[0].Metadata, OmittedAnnotation, strconv.Itoa(len(omitted)))
	}
	return reports
}

func (r *Report) count(results []Result) {
	for i := range results {
		r.Summary[results[i].Result]++
	}
}
