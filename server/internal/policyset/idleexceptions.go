package policyset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/match"
)

func (c *compiled) entriesByName() map[string][]sourcedEntry {
	byName := map[string][]sourcedEntry{}
	for _, policy := range c.policies {
		byName[policy.name] = nil
	}
	for _, entry := range c.entries {
		byName[entry.Name] = append(byName[entry.Name], entry)
	}
	return byName
}

// checkExceptions warns of exceptions that excuse nothing, or everything. They may name the rules in byName.
func (l *loader) checkExceptions(byName map[string][]sourcedEntry, remedy func(hint string) string) {
	hint := suggest.Hints(slices.Collect(maps.Keys(byName)))
	for _, exception := range l.exceptions {
		own := l.checkExceptionAlone(exception)
		var met []match.Target
		var excused []sourcedEntry
		for i, name := range exception.Rules {
			entries, exists := byName[name]
			common, why := l.meet(exception, own, entries)
			if !exists {
				why = fmt.Sprintf("there is no rule %q%s", name, remedy(hint(name)))
			}
			if why != "" {
				l.warn(exception.source, strictjson.Mistake(specPath.Child("rules").Index(i), why))
			}
			if met = append(met, common...); len(common) > 0 {
				excused = append(excused, entries...)
			}
		}
		// With no resources of its own, it is no mistake to miss some of the rule's, but only to miss all.
		if matcher := exception.Filter.Matcher; len(matcher.Rules) == 0 && !slices.ContainsFunc(met, func(target match.Target) bool {
			return len(l.catalog.SubresourcesMissed(matcher, []match.Target{target})) == 0
		}) {
			l.warnOfSubresources(writtenMatch{matcher, exception.source, matchPath}, met)
		}
		l.checkExceptionConditions(exception, operationsOf(met))
		l.checkCodes(exception, byName)
		l.checkImages(exception, excused, met)
	}
}

// checkExceptionAlone returns what the exception can be sent.
func (l *loader) checkExceptionAlone(exception sourcedException) []match.Target {
	written, conditions := writtenMatch{exception.Filter.Matcher, exception.source, matchPath}, exception.Filter.Conditions
	narrows := len(written.Rules)+len(written.Source.ExcludeResourceRules) > 0 || written.NamespaceSelector != nil || written.ObjectSelector != nil
	if !narrows && conditions.Match == nil && exception.Images == nil && exception.source.isOwn() && !exception.source.isNamespaced() {
		l.warn(exception.source, strictjson.Mistake(specPath,
			"has no match, matchConditions or images, so it excuses every object in the cluster: narrow it, or set the rule's mode to audit"))
	}
	targets := l.reachAlone(written)
	l.warnOfSubresources(written, targets)
	return targets
}

// checkExceptionConditions lets a condition fail in some operations: there the exception just does not apply.
func (l *loader) checkExceptionConditions(exception sourcedException, operations []admissionv1.Operation) {
	checks := exception.Filter.Conditions.Operations
	l.warnOfFalseConditions(exception.source, operations, checks)
	var failures field.ErrorList
	for _, operation := range operations {
		if checks[operation].FalseCondition == nil && len(checks[operation].Failures) == 0 {
			return
		}
		failures = append(failures, checks[operation].Failures...)
	}
	l.warn(exception.source, failures...)
}

// followWorkloads returns matchers for all that an exception reaches. One on a workload also reaches what its
// controller makes, whose labels and names are others, and one that selects pods by label also reaches their templates.
func (l *loader) followWorkloads(matcher *match.Matcher, targets []match.Target, workloads workload.Kinds) []*match.Matcher {
	var reached workload.Kinds
	for _, kind := range workloads {
		switch {
		case !includes(targets, kind, registrationv1.Create) && !includes(targets, kind, registrationv1.Update):
		case kind.IsCustom(), kind.Is(workload.Pod) && matcher.ObjectSelector != nil:
			reached = slices.Clip(workloads)
		default:
			for child, makes := kind.Child(); makes; child, makes = child.Child() {
				reached = append(reached, child)
			}
		}
	}
	if len(reached) == 0 {
		return []*match.Matcher{matcher}
	}
	related := registrationv1.MatchResources{NamespaceSelector: matcher.Source.NamespaceSelector}
	for _, kind := range reached {
		related.ResourceRules = append(related.ResourceRules, rules.Writes(kind.Group, []string{resourcerule.Wildcard}, kind.Resource))
	}
	widened, _ := match.Compile(related, l.release, nil) // Its selector has compiled before.
	return []*match.Matcher{matcher, widened}
}

// meet returns where an exception, which matches own, meets a rule's entries, or else why it never does.
// It gives no reason if either of them matches nothing, since that has a warning already.
func (l *loader) meet(exception sourcedException, own []match.Target, entries []sourcedEntry) (met []match.Target, why string) {
	for _, entry := range entries {
		judged, _ := l.catalog.Reach(entry.Scope, entry.Filter.Matcher)
		if len(own) == 0 || len(judged) == 0 {
			continue
		}
		before := len(met)
		for _, matcher := range l.followWorkloads(exception.Filter.Matcher, own, entry.workloads()) {
			switch targets, obstacle := l.catalog.Reach(entry.Scope, entry.Filter.Matcher, matcher); {
			case obstacle == match.DisjointNamespaces:
				why = "their namespaceSelectors select no namespace in common"
			case obstacle == match.DisjointObjects:
				why = "their objectSelectors select no object in common"
			case obstacle != match.NoObstacle:
				why = cmp.Or(why, "they match no resource and operation in common")
			case matcher.NamespaceSelector != nil && l.catalog.AllOutsideNamespaces(targets):
				why = "an Exception with a namespaceSelector never covers an object that is in no namespace"
			default:
				met = append(met, targets...)
			}
		}
		if len(met) > before && !entry.Passive {
			l.checkInheritance(exception, own, entry, judged)
		}
	}
	if len(met) > 0 || why == "" {
		return met, ""
	}
	return nil, fmt.Sprintf("excuses nothing of %q: %s; change spec.match, or leave this rule out", entries[0].Name, why)
}

// checkCodes is silent unless every rule that the exception names says which codes it has.
func (l *loader) checkCodes(exception sourcedException, byName map[string][]sourcedEntry) {
	var known []string
	for _, name := range exception.Rules {
		if len(byName[name]) == 0 {
			return
		}
		for _, entry := range byName[name] {
			if len(entry.Rule.Codes) == 0 {
				return
			}
			known = append(known, entry.Rule.Codes...)
		}
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	all := slices.Concat(known, engine.Codes())
	for i, code := range exception.Codes {
		if len(known) == 0 || slices.Contains(all, code) {
			continue
		}
		hint := suggest.Hint(code, all)
		if !strings.HasSuffix(hint, "?") {
			hint = fmt.Sprintf("; the nearest is %q, of %s", suggest.Nearest(code, known), strings.Join(known, ", "))
		}
		l.warn(exception.source, strictjson.Mistake(specPath.Child("codes").Index(i),
			fmt.Sprintf("excuses nothing: no finding of %s has the code %q%s", strings.Join(exception.Rules, " or "), code, hint)))
	}
}
