package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func (r *run) denied() bool {
	return slices.ContainsFunc(r.judged, func(j judged) bool { return slices.ContainsFunc(j.findings, denies) })
}

func denies(finding *gavelv1.Finding) bool {
	return slices.Contains(finding.GetActions(), gavelv1.Action_ACTION_DENY)
}

// conclude gathers the findings and draws the verdict from them.
func (r *run) conclude(observe Observer) {
	decision := r.decision
	var passive *gavelv1.Finding
	for _, j := range r.judged {
		for _, finding := range j.findings {
			if passive.GetRule() == finding.GetRule() && passive.GetMessage() == finding.GetMessage() {
				continue // The policy's passive entry has said it.
			}
			if j.entry.Passive {
				passive = finding
			}
			decision.Findings = append(decision.Findings, finding)
		}
		if observe != nil && !j.entry.Passive {
			observe(j.entry, j.findings)
		}
	}

	var certainlyDenied, unknown bool
	undecided := sets.New(r.undecided...)
	decision.Allowed = true
	for _, finding := range decision.GetFindings() {
		decision.Allowed = decision.GetAllowed() && !denies(finding)
		certainlyDenied = certainlyDenied || denies(finding) && !finding.GetUnknown() && !undecided.Has(finding)
		unknown = unknown || finding.GetUnknown()
	}
	switch {
	case certainlyDenied && !r.objectUnknown:
		decision.Verdict = gavelv1.Verdict_VERDICT_DENY
	case unknown:
		decision.Verdict = gavelv1.Verdict_VERDICT_UNKNOWN
	default:
		decision.Verdict = gavelv1.Verdict_VERDICT_ALLOW
	}
	if !decision.GetAllowed() {
		decision.Charges, decision.Claims = nil, nil
	}
}
