// Package record is the decision log's stored format: one decision on one line of JSON.
//
// Users keep logs, so within a version fields may be added but never changed or removed.
package record

import (
	"slices"
	"time"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// Format tells a record from other lines in the same stream.
	Format = "gavel.dev/decision"
	// Version is the newest that this build reads, and the one that it writes.
	Version = 1
)

// Record is a decision and all that it depended on, besides the policies.
type Record struct {
	Time      time.Time
	Revision  string
	Phase     gavelv1.Phase
	Admission *gavelv1.Admission
	Facts     []Fact
	// Decision is stored without its steps and evidence, which running it again gives.
	Decision *gavelv1.Decision

	// Rules are the mutating rules that cover the request. A redacted record, which cannot simply
	// be run again, has the validating ones too.
	Rules []Rule
	// Final marks a record of the mutate phase that no validate phase follows, as no rule asked for one.
	Final bool
	// Redacted lists the parts of the record that lost values.
	Redacted []Part
}

// Fact is a query and its answer, as much of it as was kept.
type Fact struct {
	*gavelv1.Fact
	// Fields are the only paths that the objects are known to have in full. Empty: all.
	Fields   []string
	Redacted bool
}

// Part names a part of a record.
type Part string

// The parts that can be redacted.
const (
	PartObject    Part = "object"
	PartOldObject Part = "oldObject"
	// PartLabels comes with PartObject or PartOldObject, when labels are among the values lost.
	PartLabels Part = "labels"
	PartFacts  Part = "facts"
	PartPatch  Part = "patch"
	// PartMessages is the rest of the decision: findings, claims and audit annotations.
	PartMessages Part = "messages"
)

// Lost reports whether any of the parts was redacted.
func (r *Record) Lost(parts ...Part) bool {
	return slices.ContainsFunc(parts, func(part Part) bool { return slices.Contains(r.Redacted, part) })
}

// PhaseName is the stored name of a phase: "mutate", "validate" or "both".
func PhaseName(phase gavelv1.Phase) string { return phaseNames[phase] }

var (
	phaseNames = map[gavelv1.Phase]string{
		gavelv1.Phase_PHASE_UNSPECIFIED: "both", gavelv1.Phase_PHASE_MUTATE: "mutate", gavelv1.Phase_PHASE_VALIDATE: "validate",
	}
	verdictNames = map[gavelv1.Verdict]string{
		gavelv1.Verdict_VERDICT_ALLOW: "allow", gavelv1.Verdict_VERDICT_DENY: "deny", gavelv1.Verdict_VERDICT_UNKNOWN: "unknown",
	}
)

func named[T comparable](names map[T]string, name string) (value T, found bool) {
	for candidate, its := range names {
		if its == name {
			return candidate, true
		}
	}
	return value, false
}
