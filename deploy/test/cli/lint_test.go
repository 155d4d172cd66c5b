package cli

import "testing"

func TestLintPassesACleanSet(t *testing.T) {
	runCLI(t, "lint", "-p", saved(t, "policy.yaml", validatingPolicy("", "configmaps", requiring("true"))), "--strict").exits(0).says("no problems")
}

func TestLintReportsEveryMistakeAtOnce(t *testing.T) {
	file := saved(t, "policies.yaml",
		"{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: a}, spec: {module: pod-security, setings: {}}}",
		"{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: b}, spec: {module: pod-securty}}",
		"kind: [broken",
		validatingPolicy("", "pods", requiring("1 +")))
	runCLI(t, "lint", "-p", file).exits(2).says(
		file+":1: error: ", `did you mean "settings"?`, file+":3: error: ", `did you mean "pod-security"?`, file+":5: error: ", file+":9: error: ", "4 errors")
}

func TestLintWarnsOfExceptionsThatExcuseNothing(t *testing.T) {
	stray := saved(t, "stray.yaml",
		`{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: stray}, spec: {rules: [imagse], owner: a, reason: b, expires: "2040-01-01T00:00:00Z"}}`)
	lint := []string{"lint", "-p", cliPolicies, "-p", stray, "--now", "2031-01-01"}
	runCLI(t, lint...).exits(0).says("expired at 2030-01-01", stray+":1: warning: ", `did you mean "images"?`, "0 errors")
	runCLI(t, append(lint, "--strict")...).exits(1)
}
