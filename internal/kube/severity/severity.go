// Package severity ranks findings, and draws a verdict from them.
package severity

import (
	"slices"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Level sums a finding up in one word. Reports and metrics show it as it stands.
type Level string

// Unknown is for a rule that lacked a fact, whatever its actions. An excused finding has no action.
const (
	Deny    Level = "deny"
	Unknown Level = "unknown"
	Warn    Level = "warn"
	Audit   Level = "audit"
	Excused Level = "excused"
)

// Levels has the gravest first.
var Levels = []Level{Deny, Unknown, Warn, Audit, Excused}

var ofAction = map[gavelv1.Action]Level{gavelv1.Action_ACTION_DENY: Deny, gavelv1.Action_ACTION_WARN: Warn, gavelv1.Action_ACTION_AUDIT: Audit}

// Of returns the gravest thing that a finding does.
func Of(finding *gavelv1.Finding) Level {
	if finding.GetUnknown() {
		return Unknown
	}
	return Gravest(finding.GetActions(), func(action gavelv1.Action) Level { return ofAction[action] })
}

// Denies reports whether a finding refuses the request, even one whose level is Unknown.
func Denies(finding *gavelv1.Finding) bool {
	return slices.Contains(finding.GetActions(), gavelv1.Action_ACTION_DENY)
}

// Gravest returns the gravest level among the items, or Excused if there are none.
func Gravest[T any](items []T, levelOf func(T) Level) Level {
	for _, level := range Levels {
		if slices.ContainsFunc(items, func(item T) bool { return levelOf(item) == level }) {
			return level
		}
	}
	return Excused
}

// Verdict is the verdict on a request whose gravest finding has this level.
func (l Level) Verdict() gavelv1.Verdict {
	switch l {
	case Deny:
		return gavelv1.Verdict_VERDICT_DENY
	case Warn, Audit, Excused:
		return gavelv1.Verdict_VERDICT_ALLOW
	default:
		return gavelv1.Verdict_VERDICT_UNKNOWN
	}
}
