package kinds

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// Lifecycle is what the types of k8s.io/api that are not yet v1 say of themselves.
type Lifecycle interface{ APILifecycleRemoved() (major, minor int) }

// WhyUnserved says why the release has no such kind in one of its own groups, and what it has instead. Otherwise it
// gives "". The lifecycle tells of versions that are older than the table, and may be nil.
func (r Release) WhyUnserved(kind schema.GroupVersionKind, lifecycle Lifecycle) string {
	rows := byKind[kind.GroupKind()]
	if len(rows) == 0 {
		var siblings []string
		for _, resource := range r.Resources() {
			if resource.Group == kind.Group {
				siblings = append(siblings, resource.Kind)
			}
		}
		if siblings == nil {
			return ""
		}
		return fmt.Sprintf("%s has no kind %q%s", kind.GroupVersion(), kind.Kind, suggest.Hint(kind.Kind, siblings))
	}
	why := fmt.Sprintf("Kubernetes does not serve this kind in %s", kind.GroupVersion())
	if lifecycle != nil {
		_, minor := lifecycle.APILifecycleRemoved()
		why = fmt.Sprintf("%s was removed in Kubernetes %s", kind.GroupVersion(), Release(minor))
	}
	// The newest rows come first, so the last one that is seen tells when the version came.
	for _, row := range rows {
		switch {
		case row.Version != kind.Version:
		case row.isIn(r):
			return ""
		case r < row.first:
			why = fmt.Sprintf("%s has this kind from Kubernetes %s, but --kubernetes-version is %s", kind.GroupVersion(), row.first, r)
		case row.last < r:
			return r.advise(fmt.Sprintf("%s was removed in Kubernetes %s", kind.GroupVersion(), row.last+1), rows)
		}
	}
	return r.advise(why, rows)
}

func (r Release) advise(why string, versions []row) string {
	if preferred := slices.IndexFunc(versions, func(row row) bool { return row.isIn(r) }); preferred >= 0 {
		return why + "; use " + versions[preferred].APIVersion()
	}
	return why
}
