// Package match gives Kubernetes' MatchResources its meaning.
package match

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
)

// Matcher is a compiled MatchResources.
type Matcher struct {
	// Source is what it was compiled from.
	Source registrationv1.MatchResources
	// Rules is empty when every resource matches.
	Rules    []registrationv1.NamedRuleWithOperations
	excluded []registrationv1.NamedRuleWithOperations
	release  kinds.Release
	// Exact says that only the version that the user addressed counts.
	Exact bool
	// The selectors are nil when they select everything.
	NamespaceSelector labels.Selector
	ObjectSelector    labels.Selector
}

// Result is how a request's resource relates to a matcher.
type Result int

// The results.
const (
	Unmatched Result = iota
	Excluded
	// OtherVersion is a match whose objects are written in a version that the matcher does not name.
	OtherVersion
	Matched
)

// Resource matches the request's operation, resource, scope and name.
func (m *Matcher) Resource(request *rules.Request) Result {
	if len(m.excluded) > 0 && m.match(m.excluded, request) != Unmatched {
		return Excluded
	}
	if len(m.Rules) == 0 {
		return Matched
	}
	return m.match(m.Rules, request)
}

func (m *Matcher) match(list []registrationv1.NamedRuleWithOperations, request *rules.Request) Result {
	target, requested := request.Target.Resource, request.Requested.Resource
	var asWritten, asRequested, equivalent bool
	for i := range list {
		rule := &list[i]
		if !coversRequest(rule, request) {
			continue
		}
		asWritten = asWritten || namesVersion(rule, target)
		asRequested = asRequested || namesVersion(rule, requested)
		if asWritten && asRequested {
			return Matched
		}
		equivalent = equivalent || !asWritten && NamesServedVersion(m.release, &rule.Rule, target.GroupResource())
	}
	switch {
	case m.Exact && !asRequested:
		return Unmatched
	case asWritten:
		return Matched
	case asRequested || equivalent:
		return OtherVersion
	default:
		return Unmatched
	}
}

func coversRequest(rule *registrationv1.NamedRuleWithOperations, request *rules.Request) bool {
	return resourcerule.HasResource(rule.Resources, request.Target.Resource.Resource, request.Target.Subresource) &&
		resourcerule.Has(rule.Operations, registrationv1.OperationType(request.Operation)) &&
		(rule.Scope == nil || resourcerule.MatchesScope(*rule.Scope, !request.ClusterScoped())) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.Name))
}

func namesVersion(rule *registrationv1.NamedRuleWithOperations, resource schema.GroupVersionResource) bool {
	return resourcerule.Has(rule.APIGroups, resource.Group) && resourcerule.Has(rule.APIVersions, resource.Version)
}

// NamesServedVersion reports whether an API server could convert the resource for the rule.
// Of a custom resource's versions nothing is known, so naming its group is enough.
func NamesServedVersion(release kinds.Release, rule *registrationv1.Rule, resource schema.GroupResource) bool {
	if !resourcerule.Has(rule.APIGroups, resource.Group) {
		return false
	}
	served, builtIn := release.CanServe(resource, func(version string) bool { return resourcerule.Has(rule.APIVersions, version) })
	if !builtIn {
		return slices.Contains(rule.APIGroups, resource.Group)
	}
	return served
}

// Object reports whether the object selector accepts the new or the old object.
func (m *Matcher) Object(request *rules.Request) bool {
	return m.ObjectSelector == nil || m.acceptsObject(request.Object) || m.acceptsObject(request.OldObject)
}

// acceptsObject refuses what cannot carry labels, such as the options of an exec, even for NotIn.
func (m *Matcher) acceptsObject(object *rules.Object) bool {
	return metadata(object).IsSet() && m.ObjectSelector.Matches(labelsOf(object))
}

// Namespace reports whether the namespace selector accepts the request. It may ask for a fact.
func (m *Matcher) Namespace(request *rules.Request) (bool, error) {
	var namespace *rules.Object
	switch {
	case m.NamespaceSelector == nil:
		return true, nil
	case request.IsNamespace() && request.Target.Subresource == "" && request.Operation != admissionv1.Delete:
		namespace = request.Object
	case request.IsNamespace():
		namespace = request.OldObject
	case request.ClusterScoped():
		return true, nil
	default:
		var err error
		if namespace, err = request.NamespaceObject(); err != nil {
			return false, err
		}
	}
	return m.NamespaceSelector.Matches(labelsOf(namespace)), nil
}

func metadata(object *rules.Object) jsondoc.Value {
	return (*jsondoc.Document)(object).Root().Member("metadata")
}

func labelsOf(object *rules.Object) jsondoc.Labels {
	return jsondoc.Labels(metadata(object).Member("labels"))
}
