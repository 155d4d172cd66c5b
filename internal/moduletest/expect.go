package moduletest

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/servertest"
)

var extraChecks = map[string]*regexp.Regexp{
	"W1": regexp.MustCompile(`^metadata\.name TooLong$`),
	"W2": regexp.MustCompile(`^spec\.template\.spec\.volumes\[\d+]\.name Duplicate$`),
	"W3": regexp.MustCompile(`^spec\.volumeClaimTemplates\[\d+]\.metadata\.name Duplicate$`),
}

// WantsAllowed reports whether the request must be allowed.
func (c Case) WantsAllowed() bool {
	if c.Allowed != nil {
		return *c.Allowed
	}
	return len(c.Errors) == 0
}

// ExpectFindings checks the verdict, the findings and the claims.
func (c Case) ExpectFindings(t testing.TB, result servertest.Result) {
	t.Helper()
	decision := result.Decision
	if decision.GetAllowed() != c.WantsAllowed() {
		t.Errorf("allowed is %v: %v", decision.GetAllowed(), decision.GetFindings())
	}
	ExpectSet(t, "errors", result.Findings(gavelv1.Action_ACTION_DENY), c.Errors)
	ExpectSet(t, "excused", result.Findings(gavelv1.Action_ACTION_UNSPECIFIED), c.Excused)
	if warnings := AsSet(result.Findings(gavelv1.Action_ACTION_WARN)); c.Warning != "" {
		if len(warnings) != 1 || !extraChecks[c.Warning].MatchString(warnings[0]) {
			t.Errorf("warnings are %q, want %s", warnings, c.Warning)
		}
	} else if c.WantsAllowed() {
		ExpectSet(t, "warnings", warnings, c.Warnings)
	}
	if c.Claims != nil {
		ExpectSet(t, "claims", Claims(decision), c.Claims)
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

// Claims lists a decision's claims as "DOMAIN VALUE".
func Claims(decision *gavelv1.Decision) (texts []string) {
	for _, claim := range decision.GetClaims() {
		texts = append(texts, claim.GetDomain()+" "+claim.GetValue())
	}
	return texts
}

func (c Case) expectMutation(t testing.TB, result servertest.Result) {
	t.Helper()
	decision := result.Decision
	if !c.WantsAllowed() && decision.GetJsonPatch() != "" {
		t.Errorf("a refused object was patched: %s", decision.GetJsonPatch())
	}
	for name, want := range c.After {
		if diff := cmp.Diff(want, SpecOf(t, []byte(result.Object))[name]); diff != "" {
			t.Errorf("spec.%s (-want +got):\n%s", name, diff)
		}
	}
	if c.Stored != nil && c.SubResource == "" {
		if diff := StoredDiff(t, result.Object, c.Stored, func(path string) bool { return slices.Contains(c.Allocated, path) }); diff != "" {
			t.Errorf("spec (-stored +mutated):\n%s", diff)
		}
	}
}

// SpecOf returns an object's spec.
func SpecOf(t testing.TB, object []byte) map[string]any {
	t.Helper()
	return Decode[struct{ Spec map[string]any }](t, object).Spec
}

// AsSet sorts the texts and drops repeats.
func AsSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

// ExpectSet compares two lists as sets.
func ExpectSet(t testing.TB, what string, got, want []string) {
	t.Helper()
	if got, want := AsSet(got), AsSet(want); !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}
