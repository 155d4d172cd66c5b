package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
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
	Findings  []*gavelv1.Finding
	Steps     []*gavelv1.Step
	// Last is the last decision on the document's own object, if there was any.
	Last *gavelv1.Decision
	// Resource is what the object is written to, where that is known.
	Resource schema.GroupResource
	// Facts are all that the decisions were given.
	Facts     []*gavelv1.Fact
	Additions []Addition
	// Received and Final are the object before and after mutation.
	Received, Final []byte
	Redactor        *redact.Redactor
	Caveats         Caveats
}

// Gavel stands for the rule in a finding that is no rule's.
const Gavel = "gavel"

// Unknown is the finding that something could not be read.
func Unknown(rule, message string) *gavelv1.Finding {
	return &gavelv1.Finding{Rule: rule, Code: "MissingFact", Message: message, Failed: true, Unknown: true, Actions: []gavelv1.Action{gavelv1.Action_ACTION_DENY}}
}

// LineOf returns the line in the document that a finding comes from, or 0 if none is known.
func (o *Outcome) LineOf(finding *gavelv1.Finding) int {
	switch field := finding.GetField(); {
	case finding.GetVia() != nil:
		return o.Document.LineOf(cmp.Or(field, finding.GetVia().GetTemplate(), "spec.template"))
	case field == "":
		return 0
	case IsReview(o.Document):
		return o.Document.LineOf("request.object." + field)
	default:
		return o.Document.LineOf(field)
	}
}

// Caveats are the reasons why a cluster might answer otherwise. They are sought only with Options.Caveats.
type Caveats struct {
	// Mistakes are what an API server would not take as it is written.
	Mistakes []manifest.Problem
	// ByMadeUpNamespace names the rules that went by the labels of MadeUpNamespace, which was not given.
	MadeUpNamespace   string
	ByMadeUpNamespace []string
	// OnlyChildren names the rules that pass a workload over but would meet what its controller makes,
	// when that is not judged. A rule is named for the first such workload alone. An empty name is a withheld one.
	OnlyChildren []string
	// NoNodes says that a quota limits a DaemonSet's pods, and was not charged for want of Nodes.
	NoNodes bool
	// NotIdempotent has, by rule, what a mutation does wrong when it runs twice. It goes by Options.TryTwice.
	NotIdempotent map[string]string
}

// Warnings words the caveats, but for ByMadeUpNamespace. It is given the same set for all outcomes, so as not to repeat itself.
func (o *Outcome) Warnings(notIdempotent sets.Set[string]) []manifest.Problem {
	warnings := slices.Clone(o.Caveats.Mistakes)
	for i := range warnings {
		o.Redactor.Scrub(&warnings[i].Message)
	}
	warn := func(format string, args ...any) {
		warnings = append(warnings, manifest.Problem{File: o.Document.File, Line: o.Document.Line, Message: fmt.Sprintf(format, args...), Warning: true})
	}
	for _, rule := range o.Caveats.OnlyChildren {
		name := "a rule"
		if rule != "" {
			name = strconv.Quote(rule)
		}
		warn("%s does not judge %s %q, but may judge the pods or other objects made from it; add --pods to check those", name, o.Kind, o.Name)
	}
	for _, warning := range o.Caveats.NewlyNotIdempotent(notIdempotent) {
		warn("%s", warning)
	}
	if o.Caveats.NoNodes {
		warn("%s %q is charged to no quota, since it has a pod for each Node; give the Nodes with --state", o.Kind, o.Name)
	}
	return warnings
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
