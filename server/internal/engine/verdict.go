package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func (r *run) denied() bool {
	return slices.ContainsFunc(r.judged, func(j judged) bool { return slices.ContainsFunc(j.findings, severity.Denies) })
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

	undecided := sets.New(r.undecided...)
	decision.Allowed = !slices.ContainsFunc(decision.GetFindings(), severity.Denies)
	lacksFact := slices.ContainsFunc(decision.GetFindings(), (*gavelv1.Finding).GetUnknown)
	decision.Verdict = severity.Gravest(decision.GetFindings(), func(finding *gavelv1.Finding) severity.Level {
		if lacksFact && (r.objectUnknown || undecided.Has(finding)) {
			return severity.Unknown
		}
		return severity.Of(finding)
	}).Verdict()
	// A stored object holds what it holds, whichever other rule fails on it.
	if !decision.GetAllowed() && !r.measuring {
		decision.Charges, decision.Claims = nil, nil
	}
}
