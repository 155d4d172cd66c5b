package simulator

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Outcome is what admission made of one document. It may hold credentials, which Redactor takes out.
type Outcome struct {
	Document                          *manifest.Document
	APIVersion, Kind, Namespace, Name string
	Operation                         gavelv1.Operation
	Verdict                           gavelv1.Verdict
	// NotJudged says why a cluster would not ask Gavel. The verdict is then to allow.
	NotJudged string
	// Validated is false if mutation ended the write.
	Validated bool
	Findings  []Finding
	Steps     []Step
	// Received and Final are the object before and after mutation.
	Received, Final []byte
	Redactor        *redact.Redactor
	Caveats         Caveats
}

// Finding is a rule's finding in a document, or in what a controller makes from it.
type Finding struct {
	*gavelv1.Finding
	// Place is the path in the document that it comes from, if one is known.
	Place string
	// Via is set if it is not in the document's own object.
	Via *Children
}

// Children are a workload's objects that share a finding. Kind and Name are those of the first.
type Children struct {
	Kind, Name string
	Count      int64
}

// Step is what one rule did.
type Step struct {
	*gavelv1.Step
	// Child is the kind that it did so to, unless that is the document's own.
	Child string
}

// Caveats are the reasons why a cluster might answer otherwise. They are sought only with Options.Caveats.
type Caveats struct {
	// Mistakes are what an API server would not take as it is written.
	Mistakes []manifest.Problem
	// ByMadeUpNamespace names the rules that went by the labels of MadeUpNamespace, which was not given.
	MadeUpNamespace   string
	ByMadeUpNamespace []string
	// OnlyChildren names the rules that pass a workload over but would meet what its controller makes,
	// when that is not judged. A rule is named for the first such workload alone.
	OnlyChildren []string
	// NoNodes says that a quota limits a DaemonSet's pods, and was not charged for want of Nodes.
	NoNodes bool
	// NotIdempotent has, by rule, what a mutation does wrong when it runs twice. It is sought without Options.Caveats too.
	NotIdempotent map[string]string
}

// NewlyNotIdempotent gives a warning for each of those rules that is not in named, and adds it.
func (c *Caveats) NewlyNotIdempotent(named sets.Set[string]) (warnings []string) {
	for _, rule := range sets.List(sets.KeySet(c.NotIdempotent).Difference(named)) {
		named.Insert(rule)
		// Later lines point into an expression.
		how, _, _ := strings.Cut(c.NotIdempotent[rule], "\n")
		warnings = append(warnings, fmt.Sprintf("%q %s; a mutation can run twice, as on a template and then on its pod, so make it test whether it is already done", rule, how))
	}
	return warnings
}

// graver is the verdict on a workload, given those on two of its writes.
func graver(a, b gavelv1.Verdict) gavelv1.Verdict {
	if a == gavelv1.Verdict_VERDICT_ALLOW || b == gavelv1.Verdict_VERDICT_DENY {
		return b
	}
	return a
}
