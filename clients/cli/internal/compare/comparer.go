package compare

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/audit"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/kube/redact"
)

// objectKey lacks the API group, as some records do.
type objectKey struct{ kind, namespace, name string }

// comparer is Gavel's audit, arranged for comparing one policy after another.
type comparer struct {
	source  Source
	options *audit.Options
	// loaded are the source's policies that Gavel validates by.
	loaded  map[string]bool
	objects map[objectKey][]*report.Result
	// found has the objects about which a rule has findings.
	found map[string][]*report.Result
	// incomplete says that the audit may have missed objects.
	incomplete bool
}

func newComparer(source Source, options *audit.Options, audited *report.Report) *comparer {
	c := &comparer{
		source: source, options: options, loaded: map[string]bool{}, incomplete: len(audited.Errors) > 0,
		objects: map[objectKey][]*report.Result{}, found: map[string][]*report.Result{},
	}
	for i := range audited.Results {
		result := &audited.Results[i]
		key := objectKey{result.Kind, result.Namespace, result.Name}
		// An object is judged in several versions if rules need that.
		if slices.ContainsFunc(c.objects[key], func(other *report.Result) bool { return other.Key() == result.Key() }) {
			continue
		}
		c.objects[key] = append(c.objects[key], result)
		for _, finding := range result.Findings {
			if found := c.found[finding.Rule]; len(found) == 0 || found[len(found)-1] != result {
				c.found[finding.Rule] = append(found, result)
			}
		}
	}
	return c
}

func (c *comparer) compare(recorded Recorded) Policy {
	policy := Policy{Rule: recorded.Rule, Audited: recorded.Time, Listed: len(recorded.Violations), Unlisted: recorded.Unlisted}
	switch {
	case !c.loaded[recorded.Rule]:
		policy.NotCompared = "it is not among Gavel's policies, or matches nothing"
		return policy
	case recorded.Time.IsZero():
		policy.NotCompared = c.source.Name() + " has not audited it yet"
		return policy
	}
	theirs, objects := map[*report.Result][]Violation{}, slices.Clone(c.found[recorded.Rule])
	for _, violation := range recorded.Violations {
		candidates := c.objects[objectKey{violation.Kind, violation.Namespace, violation.Name}]
		switch at := slices.IndexFunc(candidates, violation.isAbout); {
		case !c.options.Covers(violation.Kind, violation.Namespace, violation.Name):
		case at >= 0:
			theirs[candidates[at]] = append(theirs[candidates[at]], violation)
			if !slices.Contains(objects, candidates[at]) {
				objects = append(objects, candidates[at])
			}
		case c.incomplete:
			violation.Message = "the audit did not reach the object"
			policy.NotJudged = append(policy.NotJudged, violation)
		default:
			violation.Note = "Gavel did not see the object: it is gone, or no policy matches its kind"
			policy.OnlyOther = append(policy.OnlyOther, withoutSecrets(violation, nil))
		}
	}
	for _, object := range objects {
		c.compareObject(&policy, object, theirs[object])
	}
	if policy.Unlisted > 0 {
		c.compareCounts(&policy)
	}
	if c.incomplete {
		policy.NotCompared = "Gavel's audit had errors, so it may have missed violations"
	}
	return policy
}

// compareObject goes by messages alone. Actions differ when Gavel is in shadow, and a violation that an Exception
// excuses has still been found.
func (c *comparer) compareObject(policy *Policy, object *report.Result, theirs []Violation) {
	about := func(message, note string) Violation {
		return Violation{object.APIVersion, object.Kind, object.Namespace, object.Name, message, note}
	}
	findings := slices.DeleteFunc(slices.Clone(object.Findings), func(f report.Finding) bool { return f.Rule != policy.Rule || f.Code == expiry.Code })
	if failed := slices.IndexFunc(findings, func(f report.Finding) bool { return f.Failed || f.Unknown }); failed >= 0 {
		policy.NotJudged = append(policy.NotJudged, about(findings[failed].Message, ""))
		return
	}
	var note string
	if object.Written.After(policy.Audited) {
		note = fmt.Sprintf("written at %s, after %s's audit", object.Written.UTC().Format(time.RFC3339), c.source.Name())
	}
	ours := slices.Clone(findings)
	for _, violation := range theirs {
		at := slices.IndexFunc(ours, func(finding report.Finding) bool {
			whole := finding.Unredacted().Message
			return violation.Message == whole || c.source.IsShortened(violation.Message, whole)
		})
		if at >= 0 {
			ours, policy.Agreed = slices.Delete(ours, at, at+1), policy.Agreed+1
			continue
		}
		policy.OnlyOther = append(policy.OnlyOther, withoutSecrets(about(violation.Message, note), findings))
	}
	for _, finding := range ours {
		policy.OnlyGavel = append(policy.OnlyGavel, about(finding.Message, note))
	}
}

// compareCounts is all that can be done about the violations that the other engine did not list.
func (c *comparer) compareCounts(policy *Policy) {
	policy.Unconfirmed, policy.OnlyGavel = policy.OnlyGavel, nil
	isPartial := c.incomplete || len(policy.NotJudged) > 0 || c.options.Namespace != "" || len(c.options.ExcludedNamespaces) > 0
	if surplus := len(policy.Unconfirmed) - policy.Unlisted; surplus >= 0 || !isPartial {
		policy.Surplus = surplus
	} else {
		policy.NotCompared = "the unlisted violations may be in objects that Gavel did not judge"
	}
}

// withoutSecrets withholds a recorded message that may quote a credential. Part of one, in a shortened message,
// could not be searched for.
func withoutSecrets(violation Violation, findings []report.Finding) Violation {
	if violation.Kind == "Secret" || slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Message != f.Unredacted().Message }) {
		violation.Message = redact.Placeholder
	}
	return violation
}

func compareViolations(a, b Violation) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
}
