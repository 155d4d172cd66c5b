package publish

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

// notAudited is the code of the results that stand for what a run could not do.
const notAudited = "NotAudited"

func mark(message string, about ...corev1.ObjectReference) policyreport.Result {
	return policyreport.NewResult(policyreport.AuditPolicy, notAudited, policyreport.Error, message, about...)
}

// marksFor keeps a report from looking clean for want of an audit. Only the cluster's has the causes, which may name anything.
func (p *plan) marksFor(namespace string, hasReport bool) (marks []policyreport.Result) {
	if namespace != "" && slices.Contains(p.excluded, namespace) {
		if hasReport {
			marks = append(marks, mark("the namespace is left out of the audit"))
		}
		return marks
	}
	const seeCluster = "; the cluster's report says why"
	for _, gap := range p.audited.Gaps {
		switch {
		case namespace == "":
			marks = append(marks, mark(gap.Cause))
		case gap.Unjudged != nil && p.homeOf(gap.Unjudged, "") == namespace:
			marks = append(marks, mark("it could not be audited"+seeCluster, gap.Unjudged.Reference()))
		case !p.concernsEveryNamespace(gap):
		case gap.Loaded != nil:
			marks = append(marks, mark("some rules may not have been audited"+seeCluster))
		case gap.Unlisted.Kind == "":
			marks = append(marks, mark("the objects of the API group "+gap.Unlisted.Group+" could not be audited"+seeCluster))
		default:
			marks = append(marks, mark("the objects of kind "+gap.Unlisted.Kind+" could not be audited"+seeCluster))
		}
	}
	return marks
}

func (p *plan) concernsEveryNamespace(gap report.Gap) bool {
	return gap.Loaded != nil || gap.Unlisted != nil && p.viewable.Has(*gap.Unlisted) && (gap.Unlisted.Kind == "" || p.namespaced.Has(*gap.Unlisted))
}
