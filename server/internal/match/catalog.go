package match

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
)

// Catalog is the resources that are known without a cluster: the built-in ones, and those of a policy set's
// CustomResourceDefinitions.
type Catalog struct {
	release kinds.Release
	// builtIn are the release's own.
	builtIn, anyRelease []kinds.Resource
	// byName has every version, by the plural. byKind has them by the kind in lower case.
	byName, byKind map[string][]kinds.Resource
}

// NewCatalog adds custom resources to a release's own.
func NewCatalog(release kinds.Release, custom []kinds.Resource) *Catalog {
	c := &Catalog{release: release, builtIn: release.Resources(), anyRelease: kinds.All(), byName: map[string][]kinds.Resource{}, byKind: map[string][]kinds.Resource{}}
	for _, resource := range slices.Concat(c.builtIn, custom) {
		kind := strings.ToLower(resource.Kind)
		c.byName[resource.Name], c.byKind[kind] = append(c.byName[resource.Name], resource), append(c.byKind[kind], resource)
	}
	return c
}

// named returns each known version of the resources that have the name in one of the groups.
func (c *Catalog) named(name string, groups ...string) []kinds.Resource {
	return inGroups(c.byName[name], groups)
}

func inGroups(resources []kinds.Resource, groups []string) (found []kinds.Resource) {
	for _, resource := range resources {
		if resourcerule.Has(groups, resource.Group) {
			found = append(found, resource)
		}
	}
	return found
}

func (c *Catalog) builtInOf(groups, versions []string) []kinds.Resource {
	return slices.DeleteFunc(inGroups(c.builtIn, groups), func(r kinds.Resource) bool { return !resourcerule.Has(versions, r.Version) })
}

// ByKind finds a kind in some version.
func (c *Catalog) ByKind(kind schema.GroupKind) (_ kinds.Resource, found bool) {
	for _, resource := range c.byKind[strings.ToLower(kind.Kind)] {
		if resource.GroupKind() == kind {
			return resource, true
		}
	}
	return kinds.Resource{}, false
}

// Versions returns those in which a resource is served, or nil if it is not known.
func (c *Catalog) Versions(resource schema.GroupResource) (versions []string) {
	for _, known := range c.named(resource.Resource, resource.Group) {
		versions = append(versions, known.Version)
	}
	return versions
}

// isOpen reports whether a group may have resources that are not built in. That of a CustomResourceDefinition always has a dot.
func (c *Catalog) isOpen(group string) bool {
	return group == resourcerule.Wildcard ||
		strings.Contains(group, ".") && !slices.ContainsFunc(c.builtIn, func(r kinds.Resource) bool { return r.Group == group })
}

var (
	allOperations = []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete, registrationv1.Connect}

	// subresourceOperations has the one operation of each built-in subresource. Reading a log is not admitted at all.
	subresourceOperations = map[string]registrationv1.OperationType{
		"attach": registrationv1.Connect, "exec": registrationv1.Connect, "portforward": registrationv1.Connect, "proxy": registrationv1.Connect,
		"binding": registrationv1.Create, "eviction": registrationv1.Create, "token": registrationv1.Create,
		"approval": registrationv1.Update, "ephemeralcontainers": registrationv1.Update, "finalize": registrationv1.Update,
		"resize": registrationv1.Update, "scale": registrationv1.Update, "status": registrationv1.Update,
		"log": "",
	}
)

// hasOperation reports whether there may be such requests. All but the operation may be wildcards.
func (c *Catalog) hasOperation(group, name, subresource string, operation registrationv1.OperationType) bool {
	known := c.named(name, group)
	only, isBuiltIn := subresourceOperations[subresource]
	switch {
	case subresource == "":
		return operation != registrationv1.Connect
	case subresource == resourcerule.Wildcard:
		return operation != registrationv1.Connect || len(known) == 0 || len(connectable(known)) > 0
	case isBuiltIn && (len(known) > 0 || !c.isOpen(group) || subresource == "scale" || subresource == "status"):
		return operation == only
	default:
		// An aggregated API gives its subresources what operations it likes.
		return true
	}
}

// connectable lists, as in pods/exec, the resources' subresources whose operation is CONNECT.
func connectable(resources []kinds.Resource) (paths []string) {
	for _, resource := range resources {
		for _, subresource := range resource.Subresources {
			if subresourceOperations[subresource] == registrationv1.Connect {
				paths = append(paths, resourcerule.Join(resource.Name, subresource))
			}
		}
	}
	return paths
}
