package compat_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/gavel-policy/gavel/internal/stored/record"
)

func TestPolicySetLoads(t *testing.T) {
	gavel(t, "lint -p policies", "", 0, "0 errors", "policies/admission-policies.yaml:8: warning", "deployments/scale")
}

// The cases expect a finding or a mutation from every rule, exception and admission policy of the set.
func TestTestFilesPass(t *testing.T) {
	gavel(t, "test tests", "", 0, "17 cases: 17 passed, 0 failed")
	gavel(t, "test -p policies/admission-policies.yaml -p policies/params.yaml tests", "", 1, "FAIL  every-rule: cel denies")
}

func records(t *testing.T) (all []*record.Record) {
	t.Helper()
	for line := range bytes.Lines(read(t, "decisions.jsonl")) {
		parsed, err := record.Parse(line)
		must(t, err)
		all = append(all, parsed)
	}
	return all
}

func TestDecisionLogOpens(t *testing.T) {
	var got []string
	for _, r := range records(t) {
		d := r.Decision
		line := fmt.Sprintf("%s %s %s facts=%d charges=%d claims=%d", r.Admission.GetName(), r.Phase, d.GetVerdict(), len(r.Facts), len(d.GetCharges()), len(d.GetClaims()))
		for _, finding := range d.GetFindings() {
			line += fmt.Sprintf(" %s/%s%v", finding.GetRule(), finding.GetCode(), finding.GetActions())
		}
		if len(r.Redacted) > 0 {
			line += fmt.Sprint(" redacted", r.Redacted)
		}
		got = append(got, line+d.GetJsonPatch())
	}
	equal(t, "the records", got, []string{
		`first PHASE_VALIDATE VERDICT_ALLOW facts=2 charges=1 claims=0`,
		`foreign PHASE_VALIDATE VERDICT_DENY facts=2 charges=0 claims=0 registries/ForeignImage[ACTION_DENY]`,
		`vendor-agent PHASE_VALIDATE VERDICT_ALLOW facts=2 charges=1 claims=0 registries/ForeignImage[]`,
		`huge PHASE_VALIDATE VERDICT_DENY facts=2 charges=0 claims=0 quotas/QuotaExceeded[ACTION_DENY]`,
		`freeze PHASE_MUTATE VERDICT_ALLOW facts=1 charges=0 claims=0[{"op":"add","path":"/metadata/labels","value":{"team":"a"}}]`,
		`freeze PHASE_VALIDATE VERDICT_ALLOW facts=2 charges=0 claims=0`,
		`db PHASE_VALIDATE VERDICT_ALLOW facts=3 charges=0 claims=0 frozen-secrets/Forbidden[ACTION_WARN] redacted[object]`,
		`big PHASE_VALIDATE VERDICT_DENY facts=2 charges=0 claims=0 replica-limit/Forbidden[ACTION_DENY]`,
		`storefront PHASE_VALIDATE VERDICT_ALLOW facts=1 charges=0 claims=1`,
		`copy PHASE_VALIDATE VERDICT_DENY facts=1 charges=0 claims=0 one-owner-per-host/Duplicate[ACTION_DENY]`,
		`blog PHASE_VALIDATE VERDICT_ALLOW facts=1 charges=0 claims=1`,
		`lost PHASE_VALIDATE VERDICT_ALLOW facts=2 charges=1 claims=0`,
		`first PHASE_VALIDATE VERDICT_ALLOW facts=2 charges=1 claims=0`,
	})
}

func TestDecisionLogExplains(t *testing.T) {
	gavel(t, "explain a47c6e181d4f -p policies decisions.jsonl", "", 0,
		`2026-12-26T07:25:33Z, phase validate, user "admin"`, "deny    Pod shop/foreign",
		`item.image is "docker.io/nginx:1.27"`, "ClusterResourceQuota selecting namespace shop: found team-a")
}

func TestDecisionLogReplays(t *testing.T) {
	// With --now, as with another release, a redacted record's findings cannot be taken over.
	gavel(t, "replay -p policies --now 2027-01-01T00:00:00Z decisions.jsonl", "", 0, "13 records: 1 unknown, 12 unchanged", "Secret shop/db")
	gavel(t, "replay -p policies/admission-policies.yaml -p policies/params.yaml --fail-on allowed decisions.jsonl", "", 1,
		"13 records: 3 newly allowed, 1 differently patched, 9 unchanged",
		"Ingress shop/copy  1 record, first 8080a1ae4297", "differently patched: team-label")
}
