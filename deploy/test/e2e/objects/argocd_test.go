package objects_test

import (
	"os"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// Argo CD runs a health check in this interpreter, with the object as the global obj.
func TestArgoCDsHealthCheck(t *testing.T) {
	text, err := os.ReadFile("../../../argocd/health.yaml")
	var patch corev1.ConfigMap
	harness.Must(t, err, yaml.UnmarshalStrict(text, &patch))
	ready := func(generation, status, reason string) string {
		return `{conditions = {{type = "Ready", observedGeneration = ` + generation + `, status = "` + status + `", reason = "` + reason + `", message = "why"}}}`
	}
	for _, resource := range policyapi.Resources {
		for status, want := range map[string]string{
			"nil": "Progressing", "{}": "Progressing", ready("1", "True", "Enforced"): "Progressing", ready("2", "False", "Pending"): "Progressing",
			ready("2", "True", "Enforced"): "Healthy", ready("2", "False", "Invalid"): "Degraded", ready("2", "False", "Suspended"): "Suspended",
		} {
			state := lua.NewState()
			harness.Must(t, state.DoString("obj = {metadata = {generation = 2}, status = "+status+"}"),
				state.DoString(patch.Data["resource.customizations.health."+resource.Group+"_"+resource.Kind]))
			if health, isTable := state.Get(-1).(*lua.LTable); !isTable || health.RawGetString("status").String() != want {
				t.Errorf("a %s with the status %s is not %s", resource.Kind, status, want)
			}
			state.Close()
		}
	}
}
