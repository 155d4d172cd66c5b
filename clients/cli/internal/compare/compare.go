// Package compare holds Gavel's audit against the violations that another policy engine has recorded in the cluster.
// A Source reads one engine's records; the rest knows no engine.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/audit"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A Source is another engine's audit.
type Source interface {
	// Name is the engine's, as its makers write it.
	Name() string
	// Read returns what is recorded of each of the engine's policies in the cluster. To find none is an error.
	Read(context.Context, *audit.Options) ([]Recorded, error)
	// Owns reports whether one of Gavel's rules is a policy of the engine.
	Owns(*gavelv1.Interest) bool
	// IsShortened reports whether a recorded message is what the engine keeps of a longer one.
	IsShortened(recorded, whole string) bool
}

// Sources are by the value of --compare.
var Sources = map[string]Source{"gatekeeper": gatekeeper{}, "kyverno": kyverno{}}

// Recorded is another engine's last audit of one policy.
type Recorded struct {
	// Rule is the policy's name in Gavel's findings.
	Rule string
	// Time is zero if there has been no audit.
	Time       time.Time
	Violations []Violation
	// Unlisted counts the violations that were found, but left out of the list.
	Unlisted int

	// judged has the objects that the engine has a result for, if it records those that pass too.
	judged map[objectKey]bool
}

// unreadable places the error of a record that comes from a file.
func unreadable(object *manifest.Document, what string, err error) error {
	if err = fmt.Errorf("reading %s: %w", what, err); object.File != "" {
		return &manifest.Error{File: object.File, Line: object.Line, Message: err.Error()}
	}
	return err
}

// Violation is one message about one object.
type Violation struct {
	// APIVersion is empty where the engine did not record it.
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Message    string `json:"message"`
	// Note says what may explain a disagreement.
	Note string `json:"note,omitempty"`
}

func (v *Violation) title() string {
	return (&report.Result{Kind: v.Kind, Namespace: v.Namespace, Name: v.Name}).Title()
}

func (v *Violation) isAbout(result *report.Result) bool {
	return v.APIVersion == "" || groupOf(v.APIVersion) == groupOf(result.APIVersion)
}

func groupOf(apiVersion string) string { return schema.FromAPIVersionAndKind(apiVersion, "").Group }

// Run audits the cluster, and compares. Options may not have a label selector, since no record has labels.
func Run(ctx context.Context, decider gavel.Decider, source Source, options audit.Options) (*Comparison, error) {
	description, err := decider.Describe(ctx, &gavelv1.DescribeRequest{})
	if err != nil {
		return nil, err
	}
	records, err := source.Read(ctx, &options)
	if err != nil {
		return nil, err
	}
	options.EachObject = true
	audited, err := audit.Run(ctx, decider, options)
	if err != nil {
		return nil, err
	}
	c := newComparer(source, &options, audited)
	owned := map[string]bool{}
	for _, interest := range description.GetInterests() {
		if source.Owns(interest) {
			if owned[interest.GetRule()] = true; interest.GetPhase() == gavelv1.Phase_PHASE_VALIDATE {
				c.loaded[interest.GetRule()] = true
			}
		}
	}
	// A record need not say that its policy only mutates.
	records = slices.DeleteFunc(records, func(recorded Recorded) bool { return owned[recorded.Rule] && !c.loaded[recorded.Rule] })
	comparison := &Comparison{Revision: audited.Revision, Engine: source.Name(), Errors: audited.Errors, Warnings: audited.Warnings}
	unrecorded := maps.Clone(c.loaded)
	for _, recorded := range records {
		comparison.Policies = append(comparison.Policies, c.compare(recorded))
		delete(unrecorded, recorded.Rule)
	}
	for rule := range unrecorded {
		comparison.Policies = append(comparison.Policies, Policy{Rule: rule, NotCompared: fmt.Sprintf("%s does not audit it in this cluster", source.Name())})
	}
	for i := range comparison.Policies {
		comparison.Policies[i].conclude()
	}
	slices.SortFunc(comparison.Policies, func(a, b Policy) int { return cmp.Compare(a.Rule, b.Rule) })
	return comparison, nil
}
