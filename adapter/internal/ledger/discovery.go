package ledger

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// locate finds the resource in the most preferred version that serves it.
func (a *api) locate(ctx context.Context, wanted schema.GroupResource) (resource, bool, error) {
	versions := []metav1.GroupVersionForDiscovery{{Version: "v1"}}
	if wanted.Group != "" {
		group, err := call[metav1.APIGroup](ctx, a.rest.Get().AbsPath("/apis", wanted.Group))
		if err != nil {
			return resource{}, false, unlessAbsent(err, wanted.Group)
		}
		versions = group.Versions
	}
	for _, version := range versions {
		found, served, err := a.find(ctx, schema.GroupVersion{Group: wanted.Group, Version: version.Version},
			func(candidate metav1.APIResource) bool { return candidate.Name == wanted.Resource })
		if served || err != nil {
			return found, served, err
		}
	}
	return resource{}, false, nil
}

func (a *api) locateKind(ctx context.Context, kind schema.GroupVersionKind) (resource, bool, error) {
	return a.find(ctx, kind.GroupVersion(), func(candidate metav1.APIResource) bool {
		return candidate.Kind == kind.Kind && !strings.Contains(candidate.Name, "/")
	})
}

func (a *api) find(ctx context.Context, version schema.GroupVersion, matches func(metav1.APIResource) bool) (resource, bool, error) {
	served, err := call[metav1.APIResourceList](ctx, a.rest.Get().AbsPath(versionPath(version)))
	if err != nil {
		return resource{}, false, unlessAbsent(err, version.String())
	}
	for _, candidate := range served.APIResources {
		if matches(candidate) {
			return resource{version.WithResource(candidate.Name), candidate.Kind, candidate.Namespaced}, true, nil
		}
	}
	return resource{}, false, nil
}

func unlessAbsent(err error, group string) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("discovering %s: %w", group, err)
}
