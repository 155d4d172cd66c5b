package kinds

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
)

// Release is a minor release of Kubernetes: 34 for 1.34.
type Release int

// DefaultRelease is that of --kubernetes-version.
const DefaultRelease Release = 34

// ParseRelease gives the default for text that is no release, and the nearest for one that the table lacks.
func ParseRelease(text string) Release {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return DefaultRelease
	}
	return Release(max(uint(oldest), min(parsed.Minor(), uint(newest))))
}

func (r Release) String() string { return fmt.Sprintf("1.%d", int(r)) }

// row is a resource that the releases from first to last can serve, with every alpha and beta API turned on.
type row struct {
	Resource
	first, last Release
}

func (r row) isIn(release Release) bool { return r.first <= release && release <= r.last }

// Resources returns what the release can serve, by group and name, each with its preferred version first.
func (r Release) Resources() (resources []Resource) {
	for _, row := range builtIn {
		if row.isIn(r) {
			resources = append(resources, row.Resource)
		}
	}
	return resources
}

// CanServe reports whether the release has the resource in a version that is wanted. Known says whether any release has it.
func (r Release) CanServe(resource schema.GroupResource, wanted func(version string) bool) (served, known bool) {
	rows := byResource[resource]
	return slices.ContainsFunc(rows, func(row row) bool { return row.isIn(r) && wanted(row.Version) }), len(rows) > 0
}
