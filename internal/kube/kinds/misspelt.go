package kinds

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/text/suggest"
)

// Misspelt returns an error for a near miss of a built-in kind. Taken for a custom kind,
// its objects would match no rule and answer no query.
func Misspelt(kind schema.GroupVersionKind) error {
	// The group of a CustomResourceDefinition always has a dot.
	if _, builtIn := ByKind(kind); builtIn || strings.Contains(kind.Group, ".") {
		return nil
	}
	var siblings []string
	for _, resource := range All() {
		if resource.Kind == kind.Kind {
			return fmt.Errorf("%s has no kind %q; did you mean apiVersion %q?", kind.GroupVersion(), kind.Kind, resource.APIVersion())
		}
		if resource.Group == kind.Group {
			siblings = append(siblings, resource.Kind)
		}
	}
	if siblings == nil {
		return nil
	}
	return fmt.Errorf("%s has no kind %q%s", kind.GroupVersion(), kind.Kind, suggest.Hint(kind.Kind, siblings))
}
