package policyset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/selectors"
	"github.com/gavel-policy/gavel/server/internal/match"
)

// call is one webhook call, whose objects all rules see in the same version.
type call struct {
	resource    schema.GroupResource
	subresource string
	operation   registrationv1.OperationType
	mutating    bool
}

func (c call) subject() string {
	return schema.GroupResource{Group: c.resource.Group, Resource: resourcerule.Join(c.resource.Resource, c.subresource)}.String()
}

func compareCalls(a, b call) int {
	return cmp.Or(cmp.Compare(a.subject(), b.subject()), cmp.Compare(a.operation, b.operation), cmp.Compare(fmt.Sprint(a.mutating), fmt.Sprint(b.mutating)))
}

// versionUse is how an entry reads the objects of a call.
type versionUse struct {
	// versions are those that it names, without those that are known not to be served.
	versions sets.Set[string]
	// written are the versions in which it names the resource itself, if this is the last phase that it runs in.
	// Two entries that have none of these in common never load.
	written sets.Set[string]
	exact   bool
}

// maxReaders bounds how many entries that read alike have their selectors held against a later one's,
// which keeps loading linear.
const maxReaders = 100

// readers are the entries that use a call alike.
type readers struct {
	versionUse
	entries []sourcedEntry
}

// checkVersionConflicts finds rules that want one request in different versions. The server cannot convert,
// and a webhook is called once, so one of them fails on every such request.
func (l *loader) checkVersionConflicts() {
	earlier, versioned := map[call][]*readers{}, l.versionedResources()
	for _, entry := range l.entries {
		if entry.Passive {
			continue
		}
		uses := l.versionUses(entry, versioned)
		for _, key := range slices.SortedFunc(maps.Keys(uses), compareCalls) {
			use := uses[key]
			l.checkVersions(key, entry, use, earlier[key])
			alike := slices.IndexFunc(earlier[key], func(r *readers) bool {
				return r.exact == use.exact && r.versions.Equal(use.versions) && r.written.Equal(use.written)
			})
			if alike < 0 {
				alike, earlier[key] = len(earlier[key]), append(earlier[key], &readers{versionUse: use})
			}
			if others := earlier[key][alike]; len(others.entries) < maxReaders {
				others.entries = append(others.entries, entry)
			}
		}
	}
}

func (l *loader) checkVersions(key call, entry sourcedEntry, use versionUse, earlier []*readers) {
	conflict := func(own sets.Set[string], others ...string) string {
		return fmt.Sprintf("reads %s in %v, but %s, and Gavel cannot convert: use one version in both, or set matchPolicy to Exact in both",
			key.subject(), sets.List(own), strings.Join(others, " and "))
	}
	reads := func(other sourcedEntry, versions sets.Set[string]) string {
		return fmt.Sprintf("%q at %s reads it in %v", other.Name, other.source.Source(), sets.List(versions))
	}
	for _, other := range earlier {
		if len(use.written) > 0 && len(other.written) > 0 && len(use.written.Intersection(other.written)) == 0 {
			l.refuse(entry.source, strictjson.Mistake(specPath, conflict(use.written, reads(other.entries[0], other.written))))
			return
		}
	}
	if len(use.versions) == 0 {
		return
	}
	common, narrowedBy := use.versions, []string(nil)
	var met []sourcedEntry
	for _, other := range earlier {
		shared := common.Intersection(other.versions)
		if use.exact && other.exact || len(other.versions) == 0 || len(shared) == len(common) {
			continue
		}
		at := slices.IndexFunc(other.entries, func(candidate sourcedEntry) bool {
			return selectTogether(append([]sourcedEntry{entry, candidate}, met...))
		})
		switch {
		case at < 0:
		case use.exact || other.exact:
			// Only the writes in the exact rule's versions fail.
			if len(use.versions.Intersection(other.versions)) == 0 {
				l.warn(entry.source, strictjson.Mistake(specPath, conflict(use.versions, reads(other.entries[at], other.versions))))
			}
		default:
			common, met, narrowedBy = shared, append(met, other.entries[at]), append(narrowedBy, reads(other.entries[at], other.versions))
			if len(common) == 0 {
				l.refuseIfStrict(entry.source, strictjson.Mistake(specPath, conflict(use.versions, narrowedBy...)))
				return
			}
		}
	}
}

// selectTogether reports whether the selectors of all the entries can accept one object.
func selectTogether(entries []sourcedEntry) bool {
	var namespaces, objects []selectors.Term
	for _, entry := range entries {
		scope, filter := entry.Scope.Source, entry.Filter.Matcher.Source
		namespaces = append(namespaces, selectors.Terms(scope.NamespaceSelector, filter.NamespaceSelector)...)
		objects = append(objects, selectors.Terms(scope.ObjectSelector, filter.ObjectSelector)...)
	}
	return selectors.Satisfiable(namespaces) && selectors.Satisfiable(objects)
}

// versionedResources lists what a wildcard may stand for, of the resources that can have several versions.
func (l *loader) versionedResources() sets.Set[schema.GroupResource] {
	resources := sets.New[schema.GroupResource]()
	for _, resource := range l.release.Resources() {
		resources.Insert(resource.GroupResource())
	}
	for _, entry := range l.entries {
		for _, rule := range entry.Scope.Rules {
			for _, group := range rule.APIGroups {
				for _, pattern := range rule.Resources {
					if name, _ := resourcerule.Split(pattern); !strings.Contains(group+name, resourcerule.Wildcard) {
						resources.Insert(schema.GroupResource{Group: group, Resource: name})
					}
				}
			}
		}
	}
	maps.DeleteFunc(resources, func(resource schema.GroupResource, _ sets.Empty) bool {
		served := l.catalog.Versions(resource)
		return len(served) == 1 || served == nil && !strings.Contains(resource.Group, ".")
	})
	return resources
}

// versionUses leaves out the calls that the entry takes in any version.
func (l *loader) versionUses(entry sourcedEntry, versioned sets.Set[schema.GroupResource]) map[call]versionUse {
	var phases []bool
	if entry.Rule.Mutate != nil {
		phases = append(phases, true)
	}
	if entry.Rule.Validate != nil {
		phases = append(phases, false)
	}
	targets := match.Targets(entry.Scope, entry.Filter.Matcher)
	if !slices.ContainsFunc(targets, func(target match.Target) bool { return !slices.Contains(target.Versions, resourcerule.Wildcard) }) {
		return nil
	}
	uses := map[call]versionUse{}
	for _, target := range targets {
		isWritten := !strings.Contains(target.Group+target.Pattern(), resourcerule.Wildcard)
		rule := &registrationv1.Rule{APIGroups: []string{target.Group}, APIVersions: target.Versions}
		for _, resource := range resourcesOf(target, versioned) {
			if !match.NamesServedVersion(l.release, rule, resource) && !slices.Contains(target.Versions, resourcerule.Wildcard) {
				continue
			}
			key := call{resource: resource, subresource: strings.TrimSuffix(target.Subresource, resourcerule.Wildcard), operation: target.Operation}
			runs := versioned.Has(resource) && !entry.Scope.Excludes(resource, key.subresource, key.operation) &&
				!entry.Filter.Matcher.Excludes(resource, key.subresource, key.operation)
			for i, mutating := range phases {
				key.mutating = mutating
				use, begun := uses[key]
				if !begun {
					use = versionUse{sets.New[string](), sets.New[string](), entry.Scope.Exact}
				}
				if isWritten && !use.exact && i == len(phases)-1 {
					use.written.Insert(target.Versions...)
				}
				for _, version := range target.Versions {
					if served := l.catalog.Versions(resource); version == resourcerule.Wildcard || runs && (served == nil || slices.Contains(served, version)) {
						use.versions.Insert(version)
					}
				}
				uses[key] = use
			}
		}
	}
	maps.DeleteFunc(uses, func(_ call, use versionUse) bool {
		return use.versions.Has(resourcerule.Wildcard) || len(use.versions)+len(use.written) == 0
	})
	return uses
}

func resourcesOf(target match.Target, versioned sets.Set[schema.GroupResource]) (resources []schema.GroupResource) {
	if target.Group != resourcerule.Wildcard && target.Resource != resourcerule.Wildcard {
		return []schema.GroupResource{target.GroupResource}
	}
	for resource := range versioned {
		if resourcerule.Matches(target.Group, resource.Group) && resourcerule.Matches(target.Resource, resource.Resource) {
			resources = append(resources, resource)
		}
	}
	return resources
}
