// Package policyapi holds the formats of policies that are Kubernetes objects: their kinds, their status,
// a namespace's limits, and the folder in which an adapter hands them to its server.
package policyapi

import (
	"cmp"
	"path"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The API and its kinds of policy.
const (
	Group      = "gavel.dev"
	APIVersion = Group + "/v1"

	Rule                = "Rule"
	Exception           = "Exception"
	NamespacedRule      = "NamespacedRule"
	NamespacedException = "NamespacedException"
)

// Resources serve the kinds. Callers must not change the list.
var Resources = []kinds.Resource{
	{Group: Group, Version: "v1", Kind: Rule, Name: "rules"},
	{Group: Group, Version: "v1", Kind: Exception, Name: "exceptions"},
	{Group: Group, Version: "v1", Kind: NamespacedRule, Name: "namespacedrules", Namespaced: true},
	{Group: Group, Version: "v1", Kind: NamespacedException, Name: "namespacedexceptions", Namespaced: true},
}

// ResourceOf finds one of the four kinds.
func ResourceOf(apiVersion, kind string) (_ kinds.Resource, found bool) {
	i := slices.IndexFunc(Resources, func(resource kinds.Resource) bool { return resource.Kind == kind })
	if i < 0 || apiVersion != APIVersion {
		return kinds.Resource{}, false
	}
	return Resources[i], true
}

// QualifiedName is what findings and metrics know an object by: "team-a/images" if it has a namespace.
func QualifiedName(namespace, name string) string { return path.Join(namespace, name) }

// ClusterRevision is the revision without the namespaces' own policies.
func ClusterRevision(description *gavelv1.DescribeResponse) string {
	return cmp.Or(description.GetClusterRevision(), description.GetRevision())
}
