package publish

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

// Properties of a result.
const (
	// viaProperty is the kind of the controlled objects that have the finding.
	viaProperty = "via"
	// staleProperty marks a finding of an earlier run that this one could not check.
	staleProperty = "stale"
)

// dependentGroups has the groups of the kinds that are reported under their controllers, but for the core's.
var dependentGroups = map[string]string{"ReplicaSet": "apps", "Job": "batch"}

// plan says what each report should hold. The namespace "" stands for the cluster's.
type plan struct {
	audited  *report.Report
	viewable sets.Set[schema.GroupKind]
	// namespaced has the kinds whose objects are in namespaces.
	namespaced sets.Set[schema.GroupKind]
	literals   sets.Set[string]
	excluded   []string

	// findings has a key for each namespace in which something was judged.
	findings map[string][]placed
	// doubts are the rules that gave no answer on an object. The rule "" stands for all.
	doubts sets.Set[doubt]
}

type placed struct {
	about   *report.Result
	finding *report.Finding
}

type doubt struct {
	rule, namespace, name string
	kind                  schema.GroupKind
}

func doubtOn(rule string, object corev1.ObjectReference) doubt {
	return doubt{rule, object.Namespace, object.Name, object.GroupVersionKind().GroupKind()}
}

// judgedKind is the kind of the objects on which a finding was made.
func judgedKind(object corev1.ObjectReference, via string) schema.GroupKind {
	if via != "" {
		return schema.GroupKind{Group: dependentGroups[via], Kind: via}
	}
	return object.GroupVersionKind().GroupKind()
}

func viaKind(finding *report.Finding) string {
	if finding.Via == nil {
		return ""
	}
	return finding.Via.Kind
}

// place sorts the findings into reports.
func (p *plan) place() {
	p.findings, p.doubts = map[string][]placed{"": nil}, sets.New[doubt]()
	for i := range p.audited.Results {
		about := &p.audited.Results[i]
		p.addReport(about.Namespace)
		for j := range about.Findings {
			finding := &about.Findings[j]
			home := p.homeOf(about, viaKind(finding))
			p.findings[home] = append(p.findings[home], placed{about, finding})
			if finding.Unknown || finding.Failed {
				result := finding.PolicyReportResult(about)
				p.doubts.Insert(doubtOn(result.Policy, result.Resources[0]))
			}
		}
	}
	for _, gap := range p.audited.Gaps {
		if gap.Unjudged != nil {
			p.doubts.Insert(doubtOn("", mark("", gap.Unjudged.Reference()).Resources[0]))
			p.addReport(gap.Unjudged.Namespace)
		}
	}
}

func (p *plan) addReport(namespace string) {
	if _, known := p.findings[namespace]; !known {
		p.findings[namespace] = nil
	}
}

// homeOf gives the namespace whose report has a finding.
func (p *plan) homeOf(about *report.Result, via string) string {
	if p.viewable.Has(judgedKind(about.Reference(), via)) {
		return about.Namespace
	}
	return ""
}

// resultsFor gives a report's results, in a stable order, from this run's findings and the reports that are there.
func (p *plan) resultsFor(namespace string, earlier []policyreport.Report, partOf func(name string) int) ([]policyreport.Result, policyreport.Placement) {
	var results []policyreport.Result
	current := sets.New[identity]()
	for _, found := range p.findings[namespace] {
		result := p.resultOf(namespace, found)
		results = append(results, result)
		current.Insert(identityOf(&result))
	}
	type history struct {
		since int64
		part  int
	}
	before := map[identity][]history{}
	// carried has the report that each stale result is taken from. A run that was killed may have left it in two.
	carried := map[identity]int{}
	for i := range earlier {
		for _, old := range earlier[i].Results {
			if len(old.Resources) > 0 && namespace != "" && old.Resources[0].Namespace != namespace {
				// No run wrote this here.
				continue
			}
			key := identityOf(&old)
			before[key] = append(before[key], history{old.Timestamp.Seconds, partOf(earlier[i].Metadata.Name)})
			if from, taken := carried[key]; !current.Has(key) && (!taken || from == i) && p.isUnchecked(&old) {
				old.Properties = maps.Clone(old.Properties)
				if old.Properties == nil {
					old.Properties = map[string]string{}
				}
				old.Properties[staleProperty], carried[key] = "true", i
				results = append(results, old)
			}
		}
	}
	results = append(results, p.marksFor(namespace, len(earlier) > 0)...)
	slices.SortStableFunc(results, func(a, b policyreport.Result) int { return identityOf(&a).compare(identityOf(&b)) })
	placement := make(policyreport.Placement, len(results))
	for i := range results {
		key := identityOf(&results[i])
		past := history{p.audited.Time.Unix(), -1}
		if known := before[key]; len(known) > 0 {
			past, before[key] = known[0], known[1:]
		}
		results[i].Timestamp.Seconds, placement[i] = past.since, past.part
	}
	return results, placement
}

// resultOf names no pod and counts none, or every restart and every scaling would rewrite a report.
func (p *plan) resultOf(namespace string, found placed) policyreport.Result {
	finding, via := *found.finding, found.finding.Via
	if namespace != "" {
		finding.Message = p.messageFor(namespace, &finding)
	}
	var properties map[string]string
	if via != nil {
		if prefix := found.about.Name + "-"; strings.HasPrefix(via.Name, prefix) {
			finding.Message = strings.ReplaceAll(finding.Message, via.Name, prefix+"*")
		} else {
			finding.Message = report.MaskName(finding.Message, via.Name)
		}
		finding.Message, finding.Via = finding.Message+" (in its "+via.Kind+"s)", nil
		properties = map[string]string{viaProperty: via.Kind}
	}
	result := finding.PolicyReportResult(found.about)
	result.Properties = properties
	if finding.Failed && finding.Exception == "" {
		// Admission may ignore the failure, but the object has still not been judged.
		result.Result = policyreport.Error
	}
	return result
}

// isUnchecked reports whether an earlier finding may be missing only because this run could not look for it.
func (p *plan) isUnchecked(old *policyreport.Result) bool {
	if old.Policy == policyreport.AuditPolicy && old.Rule == notAudited || len(old.Resources) == 0 {
		return false
	}
	object := old.Resources[0]
	kind := judgedKind(object, old.Properties[viaProperty])
	// A newer error replaces an older one.
	isDoubted := p.doubts.Has(doubtOn("", object)) || old.Result != policyreport.Error && p.doubts.Has(doubtOn(old.Policy, object))
	return p.isExcluded(object) || isDoubted || slices.ContainsFunc(p.audited.Gaps, func(gap report.Gap) bool {
		return gap.Loaded != nil && !gap.Loaded.Has(old.Policy) ||
			gap.Unlisted != nil && gap.Unlisted.Group == kind.Group && cmp.Or(gap.Unlisted.Kind, kind.Kind) == kind.Kind
	})
}

func (p *plan) isExcluded(object corev1.ObjectReference) bool {
	isNamespace := object.GroupVersionKind().GroupKind() == schema.GroupKind{Kind: "Namespace"}
	return slices.Contains(p.excluded, object.Namespace) || isNamespace && slices.Contains(p.excluded, object.Name)
}

// identity is the same in each run that finds the same thing.
type identity [9]string

func identityOf(result *policyreport.Result) identity {
	var object corev1.ObjectReference
	if len(result.Resources) > 0 {
		object = result.Resources[0]
	}
	return identity{
		object.Namespace, object.Kind, object.Name, object.APIVersion, string(object.UID), result.Policy, result.Rule, string(result.Result), result.Message,
	}
}

func (i identity) compare(other identity) int { return slices.Compare(i[:], other[:]) }
