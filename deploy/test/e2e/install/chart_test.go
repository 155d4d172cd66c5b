package install_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const chart = "../../../chart"

// everyOption turns on all that needs no other project's CRDs.
var everyOption = []string{
	"--set", "autoscaling.enabled=true,grpc.enabled=true,grpc.tlsSecret=grpc-tls,networkPolicy.enabled=true,monitoring.dashboard=true",
	"--set", "webhook.certificateSecret=webhook-tls,traceEndpoint=http://127.0.0.1:4317,priorityClassName=system-cluster-critical",
	"--set", "decide.enabled=true,decide.hosts[0]=gavel.example.com,decide.tlsSecret=decide-tls,decide.clientCAConfigMap=callers",
	"--set", "audit.enabled=true,audit.extraRules[0].apiGroups[0]=example.com,audit.extraRules[0].resources[0]=widgets,audit.extraRules[0].verbs[0]=list",
	"--set", "nodeSelector.pool=system,tolerations[0].operator=Exists,podAnnotations.a=b,image.pullSecrets[0].name=registry",
	"--set", "enabled=true,podLabels.team=platform,podSecurityContext.fsGroup=1,serviceAccount.annotations.a=b,flowControl.shares=10",
	"--set", "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=kubernetes.io/hostname",
	"--set-json", `topologySpreadConstraints=[{"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]`,
	"--set-json", `extraVolumes=[{"name": "log", "emptyDir": {}}],server.extraVolumeMounts=[{"name": "log", "mountPath": "/log"}]`,
	"--set", "adapter.extraEnv[0].name=A,server.extraEnv[0].name=B,image.digest=sha256:" + strings.Repeat("a", 64),
}

func tryHelm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	testcluster.SkipIfShort(t)
	var problems strings.Builder
	command := exec.CommandContext(t.Context(), "helm", args...)
	command.Stderr = &problems
	output, err := command.Output()
	if err != nil {
		return "", errors.Join(err, errors.New(problems.String()))
	}
	return string(output), nil
}

func helm(t *testing.T, args ...string) string {
	t.Helper()
	output, err := tryHelm(t, args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func render(t *testing.T, options ...string) string {
	t.Helper()
	return helm(t, append([]string{"template", "gavel", chart, "--namespace", harness.Namespace}, options...)...)
}

func TestOwnPodsAreRestricted(t *testing.T) {
	policy := harness.Policies(t, "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: r}, spec: {module: pod-security, settings: {level: restricted}}}")
	rendered := render(t, append(everyOption, "--set", "monitoring.serviceMonitor=true,monitoring.alerts=true")...)
	for manifests, exitCode := range map[string]int{
		rendered: 0,
		strings.ReplaceAll(rendered, "runAsNonRoot: true", "runAsNonRoot: false"): 1,
	} {
		file := filepath.Join(t.TempDir(), "rendered.yaml")
		harness.WriteFile(t, file, manifests)
		if result := harness.Run(t, "check", "-p", policy, file); result.ExitCode != exitCode {
			t.Errorf("got %+v, want exit code %d", result, exitCode)
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"replica=3":                              "replica",
		"webhook.timeoutSeconds=31":              "timeoutSeconds",
		"grpc.enabled=true":                      "grpc.tlsSecret",
		"policies.a=x,policiesConfigMap=b":       "not both",
		"kubernetesVersion=1.29":                 "from 1.30 to 1.37",
		"kubernetesVersion=1.38":                 "from 1.30 to 1.37",
		"decide.enabled=true,ports.webhook=9443": "ports.decide",
		"image.digest=latest":                    "digest",
		"policyRole=kind: Pod":                   "gavel rbac",
	} {
		if _, err := tryHelm(t, "template", chart, "--set", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal that names %s", values, err, want)
		}
	}
}

func TestValuesReachTheManifests(t *testing.T) {
	rendered := render(t, append(everyOption, "--set", "hostNetwork=true", "--kube-version", "1.28.0")...)
	for _, want := range []string{
		"team: platform", "fsGroup: 1", "podAntiAffinity", `"topologyKey":"rack"`, `"mountPath":"/log"`, `{"name":"A"}`, `{"name":"B"}`,
		"gavel@sha256:aaaa", "hostNetwork: true", "nominalConcurrencyShares: 10", "flowcontrol.apiserver.k8s.io/v1beta3",
		"svc.cluster.local,gavel.example.com", "secretName: decide-tls", "--decide-client-ca", "port: decide", `"resources":["widgets"]`,
	} {
		if !strings.Contains(rendered, want) {
			t.Errorf("the manifests lack %s", want)
		}
	}
	if rendered := render(t, append(everyOption, "--set", "enabled=false")...); strings.TrimSpace(rendered) != "" {
		t.Errorf("a chart that is not enabled gives:\n%s", rendered)
	}
}

// helm upgrade --reuse-values leaves the other values of audit unset.
func TestTheAuditNeedsOneValue(t *testing.T) {
	unset := `audit={"enabled": true, "schedule": null, "activeDeadlineSeconds": null, "maxAgeSeconds": null, "aggregateRoles": null,
		"extraRules": null, "shares": null, "extraArgs": null, "extraEnv": null, "resources": null}`
	if diff := cmp.Diff(render(t, "--set", "monitoring.alerts=true,audit.enabled=true"), render(t, "--set", "monitoring.alerts=true", "--set-json", unset)); diff != "" {
		t.Errorf("the templates' defaults differ from the values':\n%s", diff)
	}
}

func TestTheAuditMayReadWhatTheRulesDoButNotWriteTheLedger(t *testing.T) {
	role := harness.Policies(t, harness.Run(t, "rbac", "-p", harness.Policies(t, releasePolicies)).Stdout)
	rendered := render(t, "--set", "audit.enabled=true", "--set-file", "policyRole="+role, "--show-only", "templates/auditrbac.yaml")
	if !strings.Contains(rendered, `"resources":["valueclaims"],"verbs":["get","list","watch"]`) || strings.Contains(rendered, `"update"`) {
		t.Error(rendered)
	}
}

// The chart repeats the server's range, so that a mistake stops Helm and not the pods.
func TestTheChartTakesTheReleasesThatTheServerDoes(t *testing.T) {
	for _, release := range []string{"1.29", "1.30", "1.37", "1.38"} {
		_, err := tryHelm(t, "template", chart, "--set", "kubernetesVersion="+release)
		server := harness.Run(t, "serve", "--dry-run", "--kubernetes-version", release, "-p", harness.Policies(t, harness.ForbidRule("r", "pods")))
		if (err == nil) != (server.ExitCode == 0) {
			t.Errorf("%s: the chart gives %v, and the server %+v", release, err, server)
		}
	}
}
