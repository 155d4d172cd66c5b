package register

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// NamespacedRules are planned apart from the cluster's, so that no number of them makes those give up a selector.
// They get two webhooks in a phase, which select their namespaces by name. Each of the cluster's that would be
// called for the same requests is divided: other namespaces keep it as it was, and these get a copy that turns them away.

// namesPerCondition keeps an expression below the API server's limit on its length.
const namesPerCondition = 1000

// demand has, for one resource and operation in any version, the namespaces whose own rules need a call.
type demand map[webhookRule]sets.Set[string]

// withNamespaced adds the NamespacedRules' routes to the cluster's.
func withNamespaced(cluster []route, classes []class, interests []*gavelv1.Interest, served servedResources) ([]route, error) {
	closed, open := demandsOf(interests, classes)
	all := demand{}
	var added []route
	for _, each := range []struct {
		demand
		failClosed bool
	}{{closed, true}, {open, false}} {
		if len(each.demand) == 0 {
			continue
		}
		rules, err := each.inAgreedVersions(classes, served)
		if err != nil {
			return nil, err
		}
		names := each.namespaces()
		own := &class{failClosed: each.failClosed, rules: rules}
		added = append(added, route{class: own, namespaces: selector{named(metav1.LabelSelectorOpIn, names)}, conditions: each.turnAway(names, false), isNamespaced: true})
		for subject, namespaces := range each.demand {
			all[subject] = namespaces.Union(all[subject])
		}
	}
	var routes []route
	for _, r := range cluster {
		taken := maps.Clone(all)
		maps.DeleteFunc(taken, func(subject webhookRule, _ sets.Set[string]) bool {
			return !slices.ContainsFunc(r.class.rules, subject.overlaps)
		})
		if len(taken) == 0 {
			routes = append(routes, r)
			continue
		}
		names := taken.namespaces()
		routes = append(routes, r.part(r.namespaces.and(named(metav1.LabelSelectorOpNotIn, names))))
		// Cluster-scoped requests pass both selectors.
		inside := r.part(r.namespaces.and(named(metav1.LabelSelectorOpIn, names)), append(taken.turnAway(names, true), "!"+isUnselectable)...)
		inside.isNamespaced = true
		added = append(added, inside)
	}
	return append(routes, added...), nil
}

// demandsOf leaves out what the cluster's classes bring from every namespace anyway.
func demandsOf(interests []*gavelv1.Interest, classes []class) (closed, open demand) {
	closed, open = demand{}, demand{}
	for _, interest := range interests {
		into := open
		if interest.GetFailClosed() {
			into = closed
		}
		for _, rule := range interest.GetResources() {
			for _, whole := range rulesOf(rule) {
				into.add(whole, interest.GetNamespace())
			}
		}
	}
	for subject := range open {
		// A namespace's own webhook takes the cluster's calls too, so it must be as strict as any of them might be.
		if slices.ContainsFunc(classes, func(c class) bool { return c.failClosed && slices.ContainsFunc(c.rules, subject.overlaps) }) {
			closed[subject] = open[subject].Union(closed[subject])
		}
		if open[subject] = open[subject].Difference(closed[subject]); open[subject].Len() == 0 || isCovered(subject, classes, false) {
			delete(open, subject)
		}
	}
	maps.DeleteFunc(closed, func(subject webhookRule, _ sets.Set[string]) bool { return isCovered(subject, classes, true) })
	return closed, open
}

// add drops the versions: a team's choice of one must not decide what the cluster's rules are sent.
func (d demand) add(whole webhookRule, namespace string) {
	subject := whole
	subject.versions, subject.served = wildcard, true
	for operation := gavelv1.Operation_OPERATION_CREATE; operation <= gavelv1.Operation_OPERATION_CONNECT; operation++ {
		if subject.operations = whole.operations & (1 << operation); subject.operations == 0 {
			continue
		}
		if d[subject] == nil {
			d[subject] = sets.New[string]()
		}
		d[subject].Insert(namespace)
	}
}

func isCovered(subject webhookRule, classes []class, failClosed bool) bool {
	return slices.ContainsFunc(classes, func(c class) bool {
		return (c.failClosed || !failClosed) && !c.exactVersion && len(c.namespaces)+len(c.objects) == 0 && slices.ContainsFunc(c.rules, func(r webhookRule) bool {
			return r.spans(subject) && r.operations&subject.operations != 0 && (r.served || isOnlyVersion(subject, r))
		})
	})
}

func (d demand) namespaces() sets.Set[string] {
	all := sets.New[string]()
	for _, namespaces := range d {
		maps.Copy(all, namespaces)
	}
	return all
}

// inAgreedVersions has a request converted as the cluster's own webhooks would have it.
func (d demand) inAgreedVersions(classes []class, served servedResources) ([]webhookRule, error) {
	rules := slices.Collect(maps.Keys(d))
	var converted []webhookRule
	for _, c := range classes {
		if !c.exactVersion {
			converted = append(converted, (&class{rules: rules}).overlapping(c.rules)...)
		}
	}
	if !slices.ContainsFunc(converted, func(r webhookRule) bool { return r.group != "" && r.versions != wildcard }) {
		return unite(rules), nil
	}
	resources, err := served()
	if err != nil {
		return nil, fmt.Errorf("discovering API versions: %w", err)
	}
	for _, agreement := range agreements(converted, versionsOf(resources)) {
		for i := range rules {
			if rules[i].overlaps(agreement) {
				rules[i].versions = agreement.versions
			}
		}
	}
	return unite(rules), nil
}

// turnAway returns conditions for a webhook that selects the namespaces among. They are false of the requests that
// are in demand, or else of those that are not.
func (d demand) turnAway(among sets.Set[string], inDemand bool) (conditions []string) {
	// Most resources are wanted by the same namespaces.
	alike := map[string][]webhookRule{}
	for subject, namespaces := range d {
		if !inDemand {
			namespaces = among.Difference(namespaces)
		}
		if key := strings.Join(sets.List(namespaces), " "); key != "" {
			alike[key] = append(alike[key], subject)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(alike)) {
		var subjects []string
		for _, subject := range unite(alike[key]) {
			subjects = append(subjects, subject.matches())
		}
		for _, test := range namespaceTests(strings.Fields(key), among) {
			conditions = append(conditions, "!("+allOf(anyOf(subjects), test)+")")
		}
	}
	return conditions
}

// namespaceTests hold, one or another, for the names. They list the rest of all if that is shorter.
func namespaceTests(names []string, all sets.Set[string]) (tests []string) {
	switch rest := all.Difference(sets.New(names...)); {
	case rest.Len() == 0:
		return []string{""}
	case rest.Len() < min(len(names), namesPerCondition):
		return []string{"!(" + isAmong("request.namespace", sets.List(rest)) + ")"}
	}
	for part := range slices.Chunk(names, namesPerCondition) {
		tests = append(tests, isAmong("request.namespace", part))
	}
	return tests
}

func named(operator metav1.LabelSelectorOperator, names sets.Set[string]) term {
	return term{Key: corev1.LabelMetadataName, Operator: operator, Values: sets.List(names)}
}

// isOnlyVersion reports whether a rule names v1 of a built-in resource, which every release serves.
func isOnlyVersion(subject, rule webhookRule) bool {
	_, isBuiltIn := kinds.ByResource(schema.GroupVersionResource{Group: subject.group, Version: "v1", Resource: subject.name})
	return isBuiltIn && rule.namesVersion("v1")
}
