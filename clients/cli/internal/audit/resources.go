package audit

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// resource is a kind in one version that the cluster serves.
type resource struct{ kinds.Resource }

func (r resource) apiVersion() string { return path.Join(r.Group, r.Version) }

func (r resource) groupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

func (r resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}.String()
}

// path is an object's address in the API or, with no name, a list's.
func (r resource) path(namespace, name string) string {
	root := "/apis"
	if r.Group == "" {
		root = "/api"
	}
	if namespace == "" || !r.Namespaced {
		return path.Join(root, r.apiVersion(), r.Name, name)
	}
	return path.Join(root, r.apiVersion(), "namespaces", namespace, r.Name, name)
}

// servedResources are those whose objects can be both created and listed.
type servedResources struct {
	// versions has each kind's preferred version first.
	versions map[schema.GroupKind][]resource
	// failures are the groups that did not answer, such as one whose aggregated server is down.
	failures map[schema.GroupVersion]error
}

func discover(client discovery.DiscoveryInterface) (*servedResources, error) {
	served := &servedResources{versions: map[schema.GroupKind][]resource{}}
	groups, lists, err := client.ServerGroupsAndResources()
	if partial, isPartial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); isPartial {
		served.failures = partial.Groups
	} else if err != nil {
		return nil, err
	}
	preferred := map[string]bool{}
	for _, group := range groups {
		preferred[group.PreferredVersion.GroupVersion] = true
	}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, found := range list.APIResources {
			if strings.Contains(found.Name, "/") || !slices.Contains(found.Verbs, "list") || !slices.Contains(found.Verbs, "create") {
				continue
			}
			next := resource{kinds.Resource{Group: version.Group, Version: version.Version, Kind: found.Kind, Name: found.Name, Namespaced: found.Namespaced}}
			others, place := served.versions[next.groupKind()], 0
			if !preferred[list.GroupVersion] {
				place = len(others)
			}
			served.versions[next.groupKind()] = slices.Insert(others, place, next)
		}
	}
	return served, nil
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

// matching returns the resources to list, each in as few versions as satisfy all the scopes.
func (s *servedResources) matching(scopes []*gavelv1.ResourceRule, namespacedOnly bool) (listed []resource) {
	// A scope that takes any version can share the one that another needs.
	scopes = slices.Clone(scopes)
	slices.SortStableFunc(scopes, func(a, b *gavelv1.ResourceRule) int {
		return slices.Index(a.GetVersions(), "*") - slices.Index(b.GetVersions(), "*")
	})
	for _, versions := range s.versions {
		if namespacedOnly && !versions[0].Namespaced {
			continue
		}
		var chosen []resource
		for _, scope := range scopes {
			inScope := func(r resource) bool { return r.isIn(scope) }
			if i := slices.IndexFunc(versions, inScope); i >= 0 && !slices.ContainsFunc(chosen, inScope) {
				chosen = append(chosen, versions[i])
			}
		}
		listed = append(listed, chosen...)
	}
	slices.SortStableFunc(listed, func(a, b resource) int { return cmp.Compare(a.String(), b.String()) })
	return listed
}

func (r resource) isIn(scope *gavelv1.ResourceRule) bool {
	otherScope := "Namespaced"
	if r.Namespaced {
		otherScope = "Cluster"
	}
	return scope.GetScope() != otherScope && covers(scope.GetGroups(), r.Group) && covers(scope.GetVersions(), r.Version) &&
		slices.ContainsFunc(scope.GetResources(), func(pattern string) bool {
			// To Kubernetes, "pods/*" covers pods too.
			name := strings.TrimSuffix(pattern, "/*")
			return name == "*" || name == r.Name
		})
}

func covers(patterns []string, name string) bool {
	return slices.Contains(patterns, "*") || slices.Contains(patterns, name)
}

// failuresFor words the failures that may hide objects from the scopes.
func (s *servedResources) failuresFor(scopes []*gavelv1.ResourceRule) (messages []string) {
	for version, err := range s.failures {
		if slices.ContainsFunc(scopes, func(scope *gavelv1.ResourceRule) bool { return covers(scope.GetGroups(), version.Group) }) {
			messages = append(messages, fmt.Sprintf("cannot find the resources of %s: %v", version, err))
		}
	}
	slices.Sort(messages)
	return messages
}
