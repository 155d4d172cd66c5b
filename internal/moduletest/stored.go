package moduletest

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
)

// WithDefaults returns the object after the API server's defaults.
func WithDefaults(t testing.TB, text []byte) []byte {
	t.Helper()
	object := Decode[map[string]any](t, text)
	must(t, defaults.Apply(object))
	return Encode(t, object)
}

// StoredDiff compares a mutated Service with the spec that the API server stored, allowing for what
// the patch leaves to it: defaults, inferred families, and allocations.
func StoredDiff(t testing.TB, mutated string, stored map[string]any, allocated func(path string) bool) string {
	t.Helper()
	spec := SpecOf(t, WithDefaults(t, []byte(mutated)))
	if spec["type"] == "ExternalName" {
		delete(spec, "internalTrafficPolicy")
	} else {
		for _, name := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
			if allocated("spec." + name) {
				fillIn(spec, stored, name)
			}
		}
		fillIn(spec, stored, "ipFamilies")
		fillIn(spec, stored, "ipFamilyPolicy")
	}
	ports, _ := spec["ports"].([]any)
	for i, port := range ports {
		if allocated(fmt.Sprintf("spec.ports[%d].nodePort", i)) {
			fillIn(port.(map[string]any), stored["ports"].([]any)[i].(map[string]any), "nodePort")
		}
	}
	return cmp.Diff(stored, spec)
}

// fillIn adds a member that is missing, or the rest of a list, and never replaces a value.
func fillIn(into, from map[string]any, name string) {
	have, isList := into[name].([]any)
	if all, _ := from[name].([]any); isList && len(have) < len(all) {
		into[name] = append(have, all[len(have):]...)
	} else if into[name] == nil && from[name] != nil {
		into[name] = from[name]
	}
}
