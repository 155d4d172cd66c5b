package compare

import (
	"slices"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

// Comparison is the outcome of one run. Its JSON form is the stable output of -o json.
type Comparison struct {
	Revision string `json:"revision"`
	// Engine names the other one.
	Engine   string          `json:"engine"`
	Policies []Policy        `json:"policies"`
	Errors   []report.Notice `json:"errors,omitempty"`
	Warnings []report.Notice `json:"warnings,omitempty"`
}

// Outcome is the answer for one policy.
type Outcome string

// One disagreement is enough for Disagree, whatever else could not be compared.
const (
	Agree    Outcome = "agree"
	Disagree Outcome = "disagree"
	Unknown  Outcome = "unknown"
)

// Policy is how the two audits of one policy compare.
type Policy struct {
	Rule    string  `json:"rule"`
	Outcome Outcome `json:"outcome"`
	// NotCompared says why the policy, or the unlisted part of its violations, could not be compared.
	NotCompared string `json:"notCompared,omitempty"`
	// Audited, Listed and Unlisted are about the other engine's record, in all namespaces.
	Audited  time.Time `json:"audited,omitzero"`
	Listed   int       `json:"listed"`
	Unlisted int       `json:"unlisted"`
	// Agreed counts the violations that both have.
	Agreed    int         `json:"agreed"`
	OnlyGavel []Violation `json:"onlyGavel,omitempty"`
	OnlyOther []Violation `json:"onlyOther,omitempty"`
	// Unconfirmed takes the place of OnlyGavel when the record is cut short. Surplus is by how many they exceed the
	// unlisted violations, or fall short of them.
	Unconfirmed []Violation `json:"unconfirmed,omitempty"`
	Surplus     int         `json:"surplus,omitzero"`
	// NotJudged are the objects that Gavel could not judge. Each message is the cause.
	NotJudged []Violation `json:"notJudged,omitempty"`
}

func (p *Policy) conclude() {
	for _, violations := range [][]Violation{p.OnlyGavel, p.OnlyOther, p.Unconfirmed, p.NotJudged} {
		slices.SortFunc(violations, compareViolations)
	}
	switch {
	case len(p.OnlyGavel)+len(p.OnlyOther) > 0 || p.Surplus != 0:
		p.Outcome = Disagree
	case p.isIncomplete():
		p.Outcome = Unknown
	default:
		p.Outcome = Agree
	}
}

func (p *Policy) isIncomplete() bool { return p.NotCompared != "" || len(p.NotJudged) > 0 }

// Count returns how many policies have an outcome.
func (c *Comparison) Count(outcome Outcome) (count int) {
	for i := range c.Policies {
		if c.Policies[i].Outcome == outcome {
			count++
		}
	}
	return count
}

// Incomplete reports whether anything could not be judged or compared.
func (c *Comparison) Incomplete() bool {
	return len(c.Errors) > 0 || slices.ContainsFunc(c.Policies, func(p Policy) bool { return p.isIncomplete() })
}
