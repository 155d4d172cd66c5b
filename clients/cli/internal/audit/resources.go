package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// pathOf is an object's address in the API.
func pathOf(r kinds.Resource, namespace, name string) string {
	if namespace == "" || !r.Namespaced {
		return path.Join(r.Root(), r.Name, name)
	}
	return path.Join(r.Root(), "namespaces", namespace, r.Name, name)
}

// servedResources are those whose objects can be both created and listed.
type servedResources struct {
	// versions has each kind's preferred version first.
	versions map[schema.GroupKind][]kinds.Resource
	// failures are the groups that did not answer, such as one whose aggregated server is down.
	failures map[schema.GroupVersion]error
	// isFiles says that each version has objects of its own.
	isFiles bool
}

func discover(ctx context.Context, client *kubeclient.Client) (*servedResources, error) {
	all, failures, err := client.Resources(ctx, "list", "create")
	served := &servedResources{versions: map[schema.GroupKind][]kinds.Resource{}, failures: failures}
	for _, r := range all {
		served.versions[r.GroupKind()] = append(served.versions[r.GroupKind()], r)
	}
	return served, err
}

// auditable returns what the rules validate on creation, and the names of the rules that validate nothing then.
func auditable(interests []*gavelv1.Interest) (scopes []*gavelv1.ResourceRule, unaudited []string) {
	audited := map[string]bool{}
	for _, interest := range interests {
		unaudited = append(unaudited, interest.GetRule())
		for _, scope := range interest.GetResources() {
			if interest.GetPhase() == gavelv1.Phase_PHASE_VALIDATE && slices.Contains(scope.GetOperations(), gavelv1.Operation_OPERATION_CREATE) {
				scopes, audited[interest.GetRule()] = append(scopes, scope), true
			}
		}
	}
	slices.Sort(unaudited)
	return scopes, slices.DeleteFunc(slices.Compact(unaudited), func(rule string) bool { return audited[rule] })
}

// aliases are the kinds whose objects Kubernetes also serves in the group of another.
var aliases = map[schema.GroupKind]schema.GroupKind{
	{Group: "events.k8s.io", Kind: "Event"}: {Kind: "Event"},
	{Group: "extensions", Kind: "Ingress"}:  {Group: "networking.k8s.io", Kind: "Ingress"},
}

// joined takes an alias's versions for more versions of its kind.
func (s *servedResources) joined() map[schema.GroupKind][]kinds.Resource {
	joined := maps.Clone(s.versions)
	for alias, kind := range aliases {
		if len(joined[alias]) > 0 {
			joined[kind] = slices.Concat(joined[kind], joined[alias])
			delete(joined, alias)
		}
	}
	return joined
}

// matching returns the resources to list, each in as few versions as satisfy all the scopes.
func (s *servedResources) matching(scopes []*gavelv1.ResourceRule, namespacedOnly, joinAliases bool) (listed []kinds.Resource) {
	// A scope that takes any version can share the one that another needs.
	scopes = slices.Clone(scopes)
	slices.SortStableFunc(scopes, func(a, b *gavelv1.ResourceRule) int {
		return slices.Index(a.GetVersions(), resourcerule.Wildcard) - slices.Index(b.GetVersions(), resourcerule.Wildcard)
	})
	byKind := s.versions
	if joinAliases && !s.isFiles {
		byKind = s.joined()
	}
	for _, versions := range byKind {
		if namespacedOnly && !versions[0].Namespaced {
			continue
		}
		var chosen []kinds.Resource
		for _, scope := range scopes {
			inScope := func(r kinds.Resource) bool { return isIn(r, scope) }
			if i := slices.IndexFunc(versions, inScope); i >= 0 && !slices.ContainsFunc(chosen, inScope) {
				chosen = append(chosen, versions[i])
			}
		}
		if s.isFiles && slices.ContainsFunc(scopes, func(scope *gavelv1.ResourceRule) bool {
			return resourcerule.Covers(scope, versions[0].GroupResource(), "")
		}) {
			chosen = versions
		}
		listed = append(listed, chosen...)
	}
	slices.SortStableFunc(listed, func(a, b kinds.Resource) int {
		return cmp.Compare(a.GroupResource().String(), b.GroupResource().String())
	})
	return listed
}

func isIn(r kinds.Resource, scope *gavelv1.ResourceRule) bool {
	return resourcerule.Covers(scope, r.GroupResource(), "") && resourcerule.Has(scope.GetVersions(), r.Version) &&
		resourcerule.MatchesScope(scope.GetScope(), r.Namespaced)
}

// gapsFor gives the failures that may hide objects from the scopes.
func (s *servedResources) gapsFor(scopes []*gavelv1.ResourceRule) (gaps []report.Gap) {
	for version, err := range s.failures {
		if slices.ContainsFunc(scopes, func(scope *gavelv1.ResourceRule) bool { return resourcerule.Has(scope.GetGroups(), version.Group) }) {
			gaps = append(gaps, report.Gap{Cause: fmt.Sprintf("cannot find the resources of %s: %v", version, err), Unlisted: &schema.GroupKind{Group: version.Group}})
		}
	}
	slices.SortFunc(gaps, func(a, b report.Gap) int { return cmp.Compare(a.Cause, b.Cause) })
	return gaps
}
