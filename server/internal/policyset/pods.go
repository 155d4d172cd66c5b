package policyset

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// workloads lists the kinds whose pod templates the entry knows.
func (e sourcedEntry) workloads() workload.Kinds {
	all := slices.Clip(workload.BuiltIn)
	for _, custom := range e.Rule.Workloads {
		all = append(all, workload.Kind{GroupVersionKind: custom.Kind, Resource: custom.Resource, Template: custom.Template})
	}
	return all
}

// owners lists those that pods are made from.
func (e sourcedEntry) owners() workload.Kinds {
	return slices.DeleteFunc(slices.Clone(e.workloads()), func(kind workload.Kind) bool { return kind.Is(workload.Pod) || kind.Is(workload.PodTemplate) })
}

func (e sourcedEntry) readsUser() bool { return e.Rule.ReadsUser || e.Filter.Conditions.ReadsUser }

func isAbout(target match.Target, kind workload.Kind) bool {
	return resourcerule.Matches(target.Group, kind.Group) && resourcerule.Matches(target.Resource, kind.Resource)
}

func includes(targets []match.Target, kind workload.Kind, operation registrationv1.OperationType) bool {
	return slices.ContainsFunc(targets, func(t match.Target) bool {
		return isAbout(t, kind) && resourcerule.Matches(t.Subresource, "") && t.Operation == operation
	})
}

// includesAnOwner reports whether the targets have all the writes of one of the kinds. Only then does a stored
// owner show that it got past the rule.
func includesAnOwner(targets []match.Target, owners workload.Kinds) bool {
	return slices.ContainsFunc(owners, func(kind workload.Kind) bool {
		return includes(targets, kind, registrationv1.Create) && includes(targets, kind, registrationv1.Update)
	})
}

// includesContainers reports whether the object of one of the targets can have containers.
func includesContainers(targets []match.Target, workloads workload.Kinds) bool {
	return slices.ContainsFunc(targets, func(t match.Target) bool {
		return (t.Operation == registrationv1.Create || t.Operation == registrationv1.Update) &&
			!slices.Contains([]string{"scale", "eviction", "binding"}, t.Subresource) &&
			slices.ContainsFunc(workloads, func(kind workload.Kind) bool { return isAbout(t, kind) })
	})
}

// checkAllowPods is silent on a rule that judges only workloads, since that never refuses their pods.
func (l *loader) checkAllowPods(entry sourcedEntry, targets []match.Target) {
	var why string
	switch {
	case !entry.AllowPods || len(targets) == 0:
		return
	case !includesContainers(targets, entry.workloads()):
		why = "the rule judges no pod or workload; write allow"
	case entry.readsUser():
		why = "the rule reads the user, so Gavel cannot tell whether it would refuse a stored workload; move the test of the user to an Exception, or write allow"
	case includes(targets, workload.Pod, registrationv1.Create) && !includesAnOwner(targets, entry.owners()):
		why = "the rule does not judge both CREATE and UPDATE of the pods' owners, so a new workload could pass for an old one; " +
			"match the workloads too, as appliesTo: podSpec does, or write allow"
	default:
		return
	}
	l.warn(entry.source, strictjson.Mistake(specPath.Child("existingViolations"), "allowPods excuses no pod: "+why))
}

// checkInheritance warns of an exception for a user's workloads whose pods, which a controller writes, stay refused.
// Own is what the exception matches, and judged what the entry does.
func (l *loader) checkInheritance(exception sourcedException, own []match.Target, entry sourcedEntry, judged []match.Target) {
	matcher, owners := exception.Filter.Matcher, entry.owners()
	coversOwners := slices.ContainsFunc(owners, func(kind workload.Kind) bool { return includes(own, kind, registrationv1.Create) })
	if !exception.Filter.Conditions.ReadsUser || !coversOwners || !includes(judged, workload.Pod, registrationv1.Create) {
		return
	}
	var why string
	switch {
	case !exception.SelectsStoredObjects() && entry.AllowPods && !entry.readsUser():
		l.warn(exception.source, strictjson.Mistake(specPath.Child("matchConditions"), fmt.Sprintf(
			"this user's workloads pass for old ones under the allowPods of %q, and keep getting pods after the Exception ends: "+
				"a stored workload does not show who wrote it; also select the workloads, by name, label or namespace", entry.Name)))
		return
	case !exception.SelectsStoredObjects():
		why = "a controller writes them, and only the user is tested; also select the workloads, by name, label or namespace"
	case len(matcher.Rules) == 0:
		// It may be meant for a user who writes pods directly.
		return
	case entry.readsUser():
		why = "both read the user, so a stored workload does not show who wrote it; test the user in only one of them"
	case !includesAnOwner(judged, owners):
		why = "the rule does not judge the workloads' writes, so a stored one does not show who wrote it; have the rule match them too"
	default:
		return
	}
	l.warn(exception.source, strictjson.Mistake(specPath.Child("matchConditions"),
		fmt.Sprintf("the pods of this user's workloads are not excused from %q: %s, or match only pods if those are what the user writes", entry.Name, why)))
}

// checkImages is given the entries that the exception meets, and where.
func (l *loader) checkImages(exception sourcedException, entries []sourcedEntry, met []match.Target) {
	if exception.Images == nil || len(entries) == 0 {
		return
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry sourcedEntry) bool { return !includesContainers(met, entry.workloads()) })
	mayExcuse := func(entry sourcedEntry, code string) bool {
		// Only the module could tell what leads to the containers of a custom kind.
		return entry.Rule.IgnoresContainers == nil || len(entry.Rule.Workloads) > 0 || !entry.Rule.IgnoresContainers(code)
	}
	const remedy = "; leave images out, and select the objects with spec.match"
	if !slices.ContainsFunc(entries, func(entry sourcedEntry) bool {
		return entry.Rule.Mutate != nil || len(entry.Rule.Codes) == 0 || slices.ContainsFunc(entry.Rule.Codes, func(code string) bool { return mayExcuse(entry, code) })
	}) {
		l.warn(exception.source, strictjson.Mistake(specPath.Child("images"), "excuses nothing: its rules never report on a container"+remedy))
		return
	}
	for i, code := range exception.Codes {
		// A code that no rule has gets a warning of its own.
		reporting := slices.DeleteFunc(slices.Clone(entries), func(entry sourcedEntry) bool {
			return len(entry.Rule.Codes) > 0 && !slices.Contains(entry.Rule.Codes, code)
		})
		if len(reporting) > 0 && !slices.ContainsFunc(reporting, func(entry sourcedEntry) bool { return mayExcuse(entry, code) }) {
			l.warn(exception.source, strictjson.Mistake(specPath.Child("codes").Index(i),
				fmt.Sprintf("with images, %q excuses nothing: no container causes such a finding; move it to an Exception without images", code)))
		}
	}
}
