package cellint

import (
	"slices"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// ReadsContainers reports whether expressions can read a container of a built-in workload. Roots are the names
// besides object that hold one.
func ReadsContainers(trace *celenv.Trace, roots ...string) bool {
	return slices.ContainsFunc(trace.Reads, func(read celenv.FieldRead) bool {
		root, steps := read.Path[0], read.Path[1:]
		return (root == objectName || slices.Contains(roots, root)) && (InContainers(steps) || !read.Guard && holdsContainers(steps))
	})
}

// InContainers reports whether a path may lead into a list of containers.
func InContainers(path fieldpath.Path) bool {
	return slices.ContainsFunc(path, func(step string) bool {
		return slices.Contains([]string{"containers", "initContainers", "ephemeralContainers"}, step)
	})
}

func holdsContainers(path fieldpath.Path) bool {
	return len(path) == 0 || slices.Contains([]string{"spec", "template", "jobTemplate"}, path[len(path)-1])
}
