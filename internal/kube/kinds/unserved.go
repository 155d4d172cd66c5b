package kinds

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// Lifecycle is what the types of k8s.io/api that are not yet v1 say of themselves.
type Lifecycle interface{ APILifecycleRemoved() (major, minor int) }

// WhyUnserved says why a release of Kubernetes, such as "1.34", has no such kind in one of its own groups, and what
// it has instead. Otherwise it gives "". The lifecycle is nil for a kind of which none is known.
func WhyUnserved(kind schema.GroupVersionKind, lifecycle Lifecycle, release string) string {
	versions := byKind[kind.GroupKind()]
	if len(versions) == 0 {
		var siblings []string
		for _, resource := range builtIn {
			if resource.Group == kind.Group {
				siblings = append(siblings, resource.Kind)
			}
		}
		if siblings == nil {
			return ""
		}
		return fmt.Sprintf("%s has no kind %q%s", kind.GroupVersion(), kind.Kind, suggest.Hint(kind.Kind, siblings))
	}
	if _, served := ByResource(kind.GroupVersion().WithResource(versions[0].Name)); served {
		return ""
	}
	why := fmt.Sprintf("Kubernetes does not serve this kind in %s", kind.GroupVersion())
	if lifecycle != nil {
		major, minor := lifecycle.APILifecycleRemoved()
		removed := version.MajorMinor(uint(major), uint(minor))
		if target, err := version.ParseGeneric(release); err == nil && target.LessThan(removed) {
			return ""
		}
		why = fmt.Sprintf("%s was removed in Kubernetes %s", kind.GroupVersion(), removed)
	}
	return why + "; use " + versions[0].APIVersion()
}
