package kinds

import (
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is a kind as one version of an API serves it.
type Resource struct {
	Group, Version, Kind string
	// Name is the plural that URLs and admission rules use.
	Name       string
	Namespaced bool
	// Subresources are sorted, and must not be changed.
	Subresources []string
}

// APIVersion is what the resource's objects have in that field.
func (r Resource) APIVersion() string { return path.Join(r.Group, r.Version) }

// GroupVersionKind identifies the kind.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// GroupKind identifies the kind in any version.
func (r Resource) GroupKind() schema.GroupKind { return r.GroupVersionKind().GroupKind() }

// GroupResource identifies the resource in any version.
func (r Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}
}

// Root is the URL path of the resource's API version.
func (r Resource) Root() string {
	if r.Group == "" {
		return path.Join("/api", r.Version)
	}
	return path.Join("/apis", r.Group, r.Version)
}

// WithType adds the apiVersion and kind to an item of a built-in kind's list, which has neither.
func (r Resource) WithType(item []byte) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,%s`, r.APIVersion(), r.Kind, item[1:])
}
