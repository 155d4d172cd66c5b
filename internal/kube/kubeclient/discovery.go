package kubeclient

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

const (
	lookupTimeout = 10 * time.Second
	// discoveryTimeout is client-go's own, which it leaves out when given a transport.
	discoveryTimeout = 32 * time.Second
)

// Resources returns every resource that supports all the verbs, a group's preferred version first.
// failed has the versions that did not answer, such as one whose aggregated server is down.
func (c *Client) Resources(ctx context.Context, verbs ...string) (all []kinds.Resource, failed map[schema.GroupVersion]error, _ error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, nil, err
	}
	listed := map[string][]metav1.APIResource{}
	for _, list := range lists {
		listed[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			all = append(all, ResourcesOf(schema.GroupVersion{Group: group.Name, Version: version.Version}, listed[version.GroupVersion], verbs)...)
		}
	}
	return all, failed, nil
}

// ByKind finds the resource that serves a kind. A failure to ask is an error, not absence.
func (c *Client) ByKind(ctx context.Context, kind schema.GroupVersionKind) (_ kinds.Resource, served bool, _ error) {
	if !IsPathSegment(kind.Version) || kind.Group != "" && !IsPathSegment(kind.Group) {
		return kinds.Resource{}, false, nil
	}
	return c.find(ctx, kind.GroupVersion(), func(r kinds.Resource) bool { return r.Kind == kind.Kind })
}

// ByResource finds a resource in the most preferred version that serves it.
func (c *Client) ByResource(ctx context.Context, wanted schema.GroupResource) (_ kinds.Resource, served bool, _ error) {
	versions := []metav1.GroupVersionForDiscovery{{Version: "v1"}}
	if wanted.Group != "" {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		// Aggregated discovery would send every group's resources too.
		list, err := c.discovery.WithLegacyWithContext(ctx).ServerGroupsWithContext(ctx)
		if err != nil {
			return kinds.Resource{}, false, err
		}
		versions = nil
		if i := slices.IndexFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == wanted.Group }); i >= 0 {
			versions = list.Groups[i].Versions
		}
	}
	for _, version := range versions {
		found, served, err := c.find(ctx, wanted.WithVersion(version.Version).GroupVersion(), func(r kinds.Resource) bool { return r.Name == wanted.Resource })
		if served || err != nil {
			return found, served, err
		}
	}
	return kinds.Resource{}, false, nil
}

func (c *Client) find(ctx context.Context, version schema.GroupVersion, matches func(kinds.Resource) bool) (_ kinds.Resource, served bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	switch {
	case apierrors.IsNotFound(err):
		return kinds.Resource{}, false, nil
	case apierrors.IsForbidden(err):
		// Every user may read discovery, once the roles are loaded.
		return kinds.Resource{}, false, fmt.Errorf("%w: %w", ErrNotReady, err)
	case err != nil:
		return kinds.Resource{}, false, err
	}
	for _, candidate := range ResourcesOf(version, list.APIResources, nil) {
		if candidate.Kind != "" && matches(candidate) {
			return candidate, true, nil
		}
	}
	return kinds.Resource{}, false, nil
}

// ResourcesOf folds subresources into their parents. A parent that is not itself served has no kind.
func ResourcesOf(version schema.GroupVersion, listed []metav1.APIResource, verbs []string) (resources []kinds.Resource) {
	parents, subresources := map[string]metav1.APIResource{}, map[string][]string{}
	for _, entry := range listed {
		if parent, name, isSubresource := strings.Cut(entry.Name, "/"); isSubresource {
			subresources[parent] = append(subresources[parent], name)
		} else {
			parents[parent] = entry
		}
	}
	for _, name := range sets.List(sets.KeySet(parents).Union(sets.KeySet(subresources))) {
		if parent := parents[name]; sets.New(parent.Verbs...).HasAll(verbs...) {
			slices.Sort(subresources[name])
			resources = append(resources, kinds.Resource{
				Group: version.Group, Version: version.Version, Kind: parent.Kind, Name: name, Namespaced: parent.Namespaced, Subresources: subresources[name],
			})
		}
	}
	return resources
}
