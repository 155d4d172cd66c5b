package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var caseFiles = map[string][]string{
	"tidb-partition":  {"tidb-partition.jsonl", "tidb-partition.yaml"},
	"volume-snapshot": {"volume-snapshot.jsonl", "volume-snapshot.yaml"},
	"service":         {"service.jsonl", "service-v1.20.jsonl", "service.yaml", "service-cidrs.yaml"},
	"statefulset":     {"statefulset.jsonl", "statefulset-v1.6.jsonl", "statefulset.yaml"},
	"pod-security":    {"pod-security.yaml"},
}

var extraChecks = map[string]*regexp.Regexp{
	"W1": regexp.MustCompile(`^metadata\.name TooLong$`),
	"W2": regexp.MustCompile(`^spec\.template\.spec\.volumes\[\d+]\.name Duplicate$`),
	"W3": regexp.MustCompile(`^spec\.volumeClaimTemplates\[\d+]\.metadata\.name Duplicate$`),
}

func eachCase(t *testing.T, module string, run func(*testing.T, testCase)) {
	for _, file := range caseFiles[module] {
		for _, c := range readCases(t, file) {
			t.Run(file+"/"+c.Name, func(t *testing.T) { run(t, c) })
		}
	}
}

func (c testCase) allowed() bool {
	if c.Allowed != nil {
		return *c.Allowed
	}
	return len(c.Errors) == 0
}

func TestCases(t *testing.T) {
	for module := range caseFiles {
		eachCase(t, module, func(t *testing.T, c testCase) {
			engine := newServer(t, rule(module, string(c.Options)))
			decision := c.decide(t, engine, gavelv1.Phase_PHASE_UNSPECIFIED)
			c.expectFindings(t, decision)
			c.expectMutation(t, decision)
			// A direct caller may validate what nothing has mutated.
			c.expectFindings(t, c.decide(t, engine, gavelv1.Phase_PHASE_VALIDATE))

			c.Object = c.mutated(decision)
			if again := c.decide(t, engine, gavelv1.Phase_PHASE_MUTATE).GetJsonPatch(); again != "" {
				t.Errorf("mutating the result changes it again: %s", again)
			}
		})
	}
}

func (c testCase) expectFindings(t *testing.T, decision *gavelv1.Decision) {
	t.Helper()
	if decision.GetAllowed() != c.allowed() {
		t.Errorf("allowed is %v: %v", decision.GetAllowed(), decision.GetFindings())
	}
	expectSet(t, "errors", findings(decision, gavelv1.Action_ACTION_DENY), c.Errors)
	expectSet(t, "excused", findings(decision, gavelv1.Action_ACTION_UNSPECIFIED), c.Excused)
	if warnings := findings(decision, gavelv1.Action_ACTION_WARN); c.Warning != "" {
		if len(warnings) != 1 || !extraChecks[c.Warning].MatchString(warnings[0]) {
			t.Errorf("warnings are %q, want %s", warnings, c.Warning)
		}
	} else if c.allowed() {
		expectSet(t, "warnings", warnings, c.Warnings)
	}
	if c.Claims != nil {
		expectSet(t, "claims", claims(decision), c.Claims)
	}
	said := slices.Collect(maps.Values(decision.GetAuditAnnotations()))
	for _, finding := range decision.GetFindings() {
		said = append(said, finding.GetMessage())
	}
	for _, part := range c.Says {
		if !strings.Contains(strings.Join(said, "\n"), part) {
			t.Errorf("%q is not in %q", part, said)
		}
	}
}

func claims(decision *gavelv1.Decision) (texts []string) {
	for _, claim := range decision.GetClaims() {
		texts = append(texts, claim.GetDomain()+" "+claim.GetValue())
	}
	return texts
}

func (c testCase) expectMutation(t *testing.T, decision *gavelv1.Decision) {
	t.Helper()
	if !c.allowed() && decision.GetJsonPatch() != "" {
		t.Errorf("a refused object was patched: %s", decision.GetJsonPatch())
	}
	for name, want := range c.After {
		if diff := cmp.Diff(want, specOf(c.mutated(decision))[name]); diff != "" {
			t.Errorf("spec.%s (-want +got):\n%s", name, diff)
		}
	}
	if c.Stored != nil && c.SubResource == "" {
		if diff := storedDiff(c.mutated(decision), c.Stored, func(path string) bool { return slices.Contains(c.Allocated, path) }); diff != "" {
			t.Errorf("spec (-stored +mutated):\n%s", diff)
		}
	}
}

func specOf(object []byte) map[string]any {
	return decode[struct{ Spec map[string]any }](object).Spec
}

func withDefaults(text []byte) []byte {
	object := decode[map[string]any](text)
	return must(json.Marshal(must(object, defaults.Apply(object))))
}

// storedDiff compares a mutated Service with the spec that the API server stored, allowing for what
// the patch leaves to it: defaults, inferred families, and allocations.
func storedDiff(mutated []byte, stored map[string]any, allocated func(path string) bool) string {
	spec := specOf(withDefaults(mutated))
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

func TestMistakesInSettingsNameTheirField(t *testing.T) {
	for _, c := range []struct{ module, settings, want string }{
		{"tidb-partition", `{missingPartition: deny}`, "spec.settings.missingPartition"},
		{"tidb-partition", `{exemptUnchange: false}`, `did you mean "exemptUnchanged"`},
		{"volume-snapshot", `{sourceVolumeMode: whileSet}`, "spec.settings.sourceVolumeMode"},
		{"pod-security", `{level: strict}`, "spec.settings.level"},
		{"pod-security", `{version: "1.30"}`, "spec.settings.version"},
		{"service", `{profile: v1.21}`, "spec.settings.profile"},
		{"service", `{gates: {IPv6DualStack: false}}`, "spec.settings.gates"},
		{"service", `{profile: v1.20, gates: {DualStack: false}}`, "spec.settings.gates.DualStack"},
		{"service", `{profile: v1.20, serviceCIDRs: [10.0.0.0/16]}`, "spec.settings.serviceCIDRs"},
		{"service", `{serviceCIDRs: [10.0.0.0]}`, "spec.settings.serviceCIDRs[0]"},
		{"service", `{serviceCIDRs: [10.0.0.0/16, 10.1.0.0/16]}`, "spec.settings.serviceCIDRs[1]"},
		{"statefulset", `{extraChecks: audit}`, "spec.settings.extraChecks"},
		{"statefulset", `{extraChecks: true}`, "spec.settings.extraChecks"},
		{"statefulset", `{profile: v1.7}`, "spec.settings.profile"},
	} {
		if _, err := load(t, rule(c.module, c.settings)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %s", c.module, c.settings, err, c.want)
		}
	}
}
