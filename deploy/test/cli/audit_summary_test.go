package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnAuditBeginsWithASummaryByRule(t *testing.T) {
	exception := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: %s}, spec: {rules: [baseline], %s}}", name, spec)
	}
	policies := saved(t, "policies.yaml", baselineRule, validatingPolicy("", "pods", requiring("true")),
		exception("agent", `expires: "2027-03-10T00:00:00Z", match: {objectSelector: {matchLabels: {app: agent}}}`),
		exception("idle", "match: {objectSelector: {matchLabels: {app: gone}}}"),
		exception("robot", `matchConditions: [{name: robot, expression: "request.userInfo.username == 'robot'"}]`),
		exception("updates", `match: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}]}`))
	state := saved(t, "state.yaml", podWith("namespace: lab, name: agent, labels: {app: agent}", privilegedContainer),
		podWith("namespace: shop, name: web", privilegedContainer), podWith("namespace: shop, name: good", goodContainer))
	audit := func(flags ...string) cliRun {
		return runCLI(t, append([]string{"audit", "-p", policies, "--state", state, "--now", "2027-03-01"}, flags...)...)
	}
	const row = "baseline  1         1           1     0        1     0      1        agent (1)\n"

	whole := audit().exits(1).says(row, "No findings: pods\n", "agent      expiring  1", "idle       unused    0", "the user or the operation: robot, updates\n")
	if !strings.HasPrefix(whole.stdout, "Workloads by rule, of 3 audited:\n") {
		t.Errorf("it begins otherwise:\n%s", whole.stdout)
	}
	audit("-n", "shop").says("only objects in namespace shop: agent, idle, robot, updates\n").omits("unused")
	audit("-l", "app=agent").says("only objects with labels app=agent: idle, ").omits("unused")
	baseline := saved(t, "known.json", audit("-o", "json").says(`"summary": {`, `"use": "unused"`, `"expiry": "expiring"`).stdout)
	audit("--baseline", baseline).exits(0).says(row, "counting the baseline's findings too")
	runCLI(t, "check", "-p", policies, "-o", "json", state).omits(`"summary"`)
}
