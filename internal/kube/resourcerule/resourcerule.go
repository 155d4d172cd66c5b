// Package resourcerule reads the wildcards in the resource rules of webhooks and admission policies,
// as an API server does.
package resourcerule

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Wildcard stands for any group, version, resource, subresource, operation or scope, and only on its own.
const Wildcard = "*"

// Matches reports whether a pattern is the name, or the wildcard.
func Matches[T ~string](pattern, name T) bool { return pattern == name || pattern == Wildcard }

// Has reports whether any of the patterns matches the name.
func Has[T ~string](patterns []T, name T) bool {
	return slices.Contains(patterns, name) || slices.Contains(patterns, Wildcard)
}

// Intersect returns the pattern that matches what both do, and whether there is one.
func Intersect[T ~string](a, b T) (T, bool) {
	if a == Wildcard {
		return b, true
	}
	return a, Matches(b, a)
}

// Split cuts an entry of a rule's resources, such as "pods/exec", into its two patterns.
func Split(pattern string) (resource, subresource string) {
	resource, subresource, _ = strings.Cut(pattern, "/")
	return resource, subresource
}

// Join is the reverse of Split.
func Join(resource, subresource string) string {
	return strings.TrimSuffix(resource+"/"+subresource, "/")
}

// MatchesResource follows Kubernetes: "*" matches no subresource, and "pods/*" also matches plain pods.
func MatchesResource(pattern, resource, subresource string) bool {
	first, second := Split(pattern)
	return Matches(first, resource) && Matches(second, subresource)
}

// HasResource reports whether any entry of a rule's resources matches.
func HasResource(patterns []string, resource, subresource string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return MatchesResource(pattern, resource, subresource) })
}

// MatchesScope reports whether a rule's scope, which may be unset, takes in a resource.
func MatchesScope[T ~string](scope T, namespaced bool) bool {
	if namespaced {
		return scope != T(registrationv1.ClusterScope)
	}
	return scope != T(registrationv1.NamespacedScope)
}

// Covers reports whether a rule of a Describe answer names the resource, in whatever version and scope.
func Covers(rule *gavelv1.ResourceRule, resource schema.GroupResource, subresource string) bool {
	return Has(rule.GetGroups(), resource.Group) && HasResource(rule.GetResources(), resource.Resource, subresource)
}
