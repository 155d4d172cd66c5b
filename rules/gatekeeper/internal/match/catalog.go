package match

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
)

// Catalog turns kinds, which Gatekeeper's policies name, into resources, which webhooks and Gavel's index go by.
// Make one for each policy set.
type Catalog struct {
	plurals map[schema.GroupKind]string
	// builtInPlurals is by the kind alone.
	builtInPlurals map[string]string
	builtInGroups  sets.Set[string]
}

// NewCatalog knows the built-in kinds, and those of the policy set's CustomResourceDefinitions.
func NewCatalog(environment rules.Environment) *Catalog {
	c := &Catalog{plurals: map[schema.GroupKind]string{}, builtInPlurals: map[string]string{}, builtInGroups: sets.New[string]()}
	for _, resource := range kinds.All() {
		c.plurals[resource.GroupKind()], c.builtInPlurals[resource.Kind] = resource.Name, resource.Name
		c.builtInGroups.Insert(resource.Group)
	}
	for _, object := range environment.Objects {
		if object.Kind().GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition") {
			versions, _ := kinds.FromCRD([]byte(object.JSON())) // The kind of one that is not whole stays unknown.
			for _, resource := range versions {
				c.plurals[resource.GroupKind()] = resource.Name
			}
		}
	}
	return c
}

// subresources are those that Gatekeeper's validating webhook is sent, with the kind of the object in the request.
var subresources = []struct {
	kind           schema.GroupKind
	group, pattern string
	operation      registrationv1.OperationType
}{
	{schema.GroupKind{Kind: "Pod"}, "", "pods/ephemeralcontainers", registrationv1.Update},
	{schema.GroupKind{Kind: "Pod"}, "", "pods/resize", registrationv1.Update},
	{schema.GroupKind{Group: "policy", Kind: "Eviction"}, "", "pods/eviction", registrationv1.Create},
	{schema.GroupKind{Kind: "Binding"}, "", "pods/binding", registrationv1.Create},
	{schema.GroupKind{Kind: "PodExecOptions"}, "", "pods/exec", registrationv1.Connect},
	{schema.GroupKind{Kind: "PodAttachOptions"}, "", "pods/attach", registrationv1.Connect},
	{schema.GroupKind{Kind: "PodPortForwardOptions"}, "", "pods/portforward", registrationv1.Connect},
	{schema.GroupKind{Kind: "PodProxyOptions"}, "", "pods/proxy", registrationv1.Connect},
	{schema.GroupKind{Group: "autoscaling", Kind: "Scale"}, "apps", "deployments/scale", registrationv1.Update},
	{schema.GroupKind{Group: "autoscaling", Kind: "Scale"}, "apps", "replicasets/scale", registrationv1.Update},
	{schema.GroupKind{Group: "autoscaling", Kind: "Scale"}, "apps", "statefulsets/scale", registrationv1.Update},
	{schema.GroupKind{Group: "autoscaling", Kind: "Scale"}, "", "replicationcontrollers/scale", registrationv1.Update},
	{schema.GroupKind{Kind: "Service"}, "", "services/status", registrationv1.Update},
	{schema.GroupKind{Kind: "ServiceProxyOptions"}, "", "services/proxy", registrationv1.Connect},
	{schema.GroupKind{Kind: "NodeProxyOptions"}, "", "nodes/proxy", registrationv1.Connect},
}

// Validating returns the requests in which Gatekeeper would validate objects of the kinds. Operations may not have
// the wildcard. When there are no such requests it reports false, and the rule must be left out.
func (c *Catalog) Validating(named []Kinds, operations ...registrationv1.OperationType) (registrationv1.MatchResources, bool) {
	resourceRules := c.resourceRules(named, operations)
	for _, sub := range subresources {
		if slices.Contains(operations, sub.operation) && slices.ContainsFunc(named, func(entry Kinds) bool { return entry.has(sub.kind) }) {
			resourceRules = append(resourceRules, resourceRule([]string{sub.group}, sub.pattern, sub.operation))
		}
	}
	return exactly(resourceRules)
}

// Mutating is Validating for mutators, which see no subresources.
func (c *Catalog) Mutating(named []Kinds, operations ...registrationv1.OperationType) (registrationv1.MatchResources, bool) {
	return exactly(c.resourceRules(named, operations))
}

func exactly(resourceRules []registrationv1.NamedRuleWithOperations) (registrationv1.MatchResources, bool) {
	return registrationv1.MatchResources{ResourceRules: resourceRules, MatchPolicy: new(registrationv1.Exact)}, len(resourceRules) > 0
}

// resourceRules are in one order whatever that of the kinds, so that the engine matches alike rules once.
func (c *Catalog) resourceRules(named []Kinds, operations []registrationv1.OperationType) (resourceRules []registrationv1.NamedRuleWithOperations) {
	operations = sets.List(sets.New(operations...).Delete(registrationv1.Connect))
	if len(operations) == 0 {
		return nil
	}
	groupsOf := map[string][]string{}
	for _, entry := range named {
		groups := orWildcard(entry.APIGroups)
		for _, group := range groups {
			for _, kind := range orWildcard(entry.Kinds) {
				if resource := c.resourceOf(schema.GroupKind{Group: group, Kind: kind}, groups); resource != "" {
					groupsOf[resource] = append(groupsOf[resource], group)
				}
			}
		}
	}
	whole := groupsOf[resourcerule.Wildcard]
	for _, resource := range slices.Sorted(maps.Keys(groupsOf)) {
		groups := slices.DeleteFunc(sets.List(sets.New(orWildcard(groupsOf[resource])...)), func(group string) bool {
			return resource != resourcerule.Wildcard && resourcerule.Has(whole, group)
		})
		if len(groups) > 0 {
			resourceRules = append(resourceRules, resourceRule(groups, resource, operations...))
		}
	}
	return resourceRules
}

// resourceOf gives the wildcard for a kind that is not known, since a guessed plural could let it through.
// It gives "" for what is no resource. Groups are all those that the kind is named with.
func (c *Catalog) resourceOf(kind schema.GroupKind, groups []string) string {
	if plural, known := c.plurals[kind]; known {
		return plural
	}
	if kind.Kind == resourcerule.Wildcard || c.takesCustomKinds(kind.Group) {
		return resourcerule.Wildcard
	}
	for _, sub := range subresources {
		if sub.kind.Kind == kind.Kind {
			return ""
		}
	}
	// A kind keeps its plural when it moves, as Ingress did from extensions.
	if plural, known := c.builtInPlurals[kind.Kind]; known {
		return plural
	}
	// An entry lists several groups and several kinds, of which only some pairs exist.
	if slices.ContainsFunc(groups, c.takesCustomKinds) {
		return ""
	}
	return resourcerule.Wildcard
}

// Misnamed finds the built-in kinds that are written as kubectl takes them, such as pods. They match nothing.
func (c *Catalog) Misnamed(named []Kinds, path *field.Path) (warnings field.ErrorList) {
	for i, entry := range named {
		if slices.ContainsFunc(orWildcard(entry.APIGroups), c.takesCustomKinds) {
			continue
		}
		for j, written := range entry.Kinds {
			if c.builtInPlurals[written] != "" {
				continue
			}
			for kind, plural := range c.builtInPlurals {
				if strings.EqualFold(written, kind) || strings.EqualFold(written, plural) {
					warnings = append(warnings, strictjson.Mistake(path.Index(i).Child("kinds").Index(j), fmt.Sprintf("%q matches nothing; did you mean %q?", written, kind)))
				}
			}
		}
	}
	return warnings
}

// takesCustomKinds relies on the group of a CustomResourceDefinition having a dot.
func (c *Catalog) takesCustomKinds(group string) bool {
	return group == resourcerule.Wildcard || strings.Contains(group, ".") && !c.builtInGroups.Has(group)
}

func orWildcard(names []string) []string {
	if len(names) == 0 || slices.Contains(names, resourcerule.Wildcard) {
		return []string{resourcerule.Wildcard}
	}
	return names
}

func resourceRule(groups []string, resource string, operations ...registrationv1.OperationType) registrationv1.NamedRuleWithOperations {
	return registrationv1.NamedRuleWithOperations{RuleWithOperations: registrationv1.RuleWithOperations{
		Operations: operations,
		Rule:       registrationv1.Rule{APIGroups: groups, APIVersions: []string{resourcerule.Wildcard}, Resources: []string{resource}},
	}}
}
