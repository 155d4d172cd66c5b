// Package kinds knows the resource name and the scope of a kind without asking a cluster.
package kinds

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run ./generate table.go

var byKind, byResource = index()

func index() (map[schema.GroupKind][]row, map[schema.GroupResource][]row) {
	kinds, resources := map[schema.GroupKind][]row{}, map[schema.GroupResource][]row{}
	for _, r := range builtIn {
		kinds[r.GroupKind()] = append(kinds[r.GroupKind()], r)
		resources[r.GroupResource()] = append(resources[r.GroupResource()], r)
	}
	return kinds, resources
}

func indexOfVersion(rows []row, version string) int {
	return slices.IndexFunc(rows, func(r row) bool { return r.Version == version })
}

// ByKind finds a kind that is built into any release. A version that the table lacks, being older or newer, is taken
// to have the name and scope of the preferred one; the result has the version asked for.
func ByKind(kind schema.GroupVersionKind) (Resource, bool) {
	rows := byKind[kind.GroupKind()]
	if len(rows) == 0 {
		return Resource{}, false
	}
	found := rows[max(0, indexOfVersion(rows, kind.Version))].Resource
	found.Version = kind.Version
	return found, true
}

// ByResource finds a resource that is built into any release, in exactly the version given.
func ByResource(resource schema.GroupVersionResource) (Resource, bool) {
	rows := byResource[resource.GroupResource()]
	if at := indexOfVersion(rows, resource.Version); at >= 0 {
		return rows[at].Resource, true
	}
	return Resource{}, false
}

// All returns the resources of every release, each as the newest release that has it serves it.
func All() (resources []Resource) {
	for i, r := range builtIn {
		if i == 0 || builtIn[i-1].GroupVersionKind() != r.GroupVersionKind() {
			resources = append(resources, r.Resource)
		}
	}
	return resources
}

// FromCRD returns a resource for each version of a CustomResourceDefinition.
func FromCRD(crdJSON []byte) ([]Resource, error) {
	var crd struct {
		Spec struct {
			Group, Scope string
			Names        struct{ Kind, Plural string }
			Versions     []struct {
				Name         string
				Subresources struct{ Scale, Status *struct{} }
			}
		}
	}
	if err := json.Unmarshal(crdJSON, &crd); err != nil {
		return nil, fmt.Errorf("reading a CustomResourceDefinition: %w", err)
	}
	spec := crd.Spec
	switch {
	case spec.Group == "" || spec.Names.Kind == "" || spec.Names.Plural == "" || len(spec.Versions) == 0:
		return nil, errors.New("a CustomResourceDefinition needs spec.group, spec.names.kind, spec.names.plural and spec.versions")
	case spec.Scope != "Namespaced" && spec.Scope != "Cluster":
		return nil, fmt.Errorf("a CustomResourceDefinition's spec.scope must be Namespaced or Cluster, not %q", spec.Scope)
	}
	resources := make([]Resource, len(spec.Versions))
	for i, version := range spec.Versions {
		if version.Name == "" {
			return nil, fmt.Errorf("a CustomResourceDefinition needs spec.versions[%d].name", i)
		}
		resources[i] = Resource{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind, Name: spec.Names.Plural, Namespaced: spec.Scope == "Namespaced"}
		if version.Subresources.Scale != nil {
			resources[i].Subresources = append(resources[i].Subresources, "scale")
		}
		if version.Subresources.Status != nil {
			resources[i].Subresources = append(resources[i].Subresources, "status")
		}
	}
	return resources, nil
}
