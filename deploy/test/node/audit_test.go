//go:build node

package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func TestTheScheduledAuditPublishesAndRemovesAFinding(t *testing.T) {
	c := prepare(t, "current.tar")
	reports := "reports.openreports.io"
	// The cluster may be someone's own, and have real ones.
	if _, err := try(nil, "kubectl", "get", "crd", "policyreports.wgpolicyk8s.io"); err == nil {
		reports = "policyreports.wgpolicyk8s.io"
	} else if _, err := try(nil, "kubectl", "get", "crd", reports); err != nil {
		run(t, "kubectl", "create", "-f", "testdata/reports.yaml")
		t.Cleanup(func() { run(t, "kubectl", "delete", "-f", "testdata/reports.yaml") })
	}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := try(nil, "kubectl", "logs", "-n", releaseNamespace, "-l", "app.kubernetes.io/component=audit")
			t.Log(log)
		}
		run(t, "kubectl", "delete", "cronjob", release+"-audit", "-n", releaseNamespace, "--ignore-not-found", "--cascade=foreground")
		run(t, "kubectl", "delete", reports+",cluster"+reports, "-A", "-l", "gavel.dev/audit="+release)
	})
	inWrites := func(args string) {
		run(t, slices.Concat([]string{"kubectl", "-n", writesNamespace}, strings.Fields(args))...)
	}
	inWrites("create configmap old")
	inWrites("label configmap old bad=true")
	inWrites("create rolebinding viewer --clusterrole view --user viewer")

	policies := policyFile(t, "base")
	current.install(t, policies)
	_, err := current.upgrade(t, policies, "--set", "audit.enabled=true,audit.schedule=* * * * *")
	harness.Must(t, err)
	c.awaitReplicas(t)
	awaitFindings := func(want string) {
		t.Helper()
		testcluster.Eventually(t, 4*time.Minute, func() error {
			got, err := try(nil, "kubectl", "get", reports, release+"-audit", "-n", writesNamespace, "--as", "viewer",
				"-o", "jsonpath={range .results[*]}{.result} {.policy} {.resources[*].name};{end}")
			if err == nil && got != want {
				err = fmt.Errorf("the report has %q, want %q", got, want)
			}
			return err
		})
	}
	awaitFindings("fail no-bad-label old;")

	pod := c.awaitReplicas(t)[0]
	harness.Await(t, func() error {
		status, _ := current.status()
		metrics, err := try(nil, "kubectl", "get", "--raw", "/api/v1/namespaces/"+releaseNamespace+"/pods/"+pod.Name+":8081/proxy/metrics")
		if err == nil && (!strings.Contains(status, "audit: last complete run") || !strings.Contains(metrics, `gavel_audit_findings{result="fail",rule="no-bad-label"} 1`)) {
			err = fmt.Errorf("the metrics lack the finding, or this lacks the run:\n%s", status)
		}
		return err
	})

	inWrites("label configmap old bad-")
	awaitFindings("")
	harness.Await(t, func() error {
		if jobs := run(t, "kubectl", "get", "cronjob", release+"-audit", "-n", releaseNamespace, "-o", "jsonpath={.status.lastSuccessfulTime}"); jobs == "" {
			return fmt.Errorf("no Job of %s-audit has succeeded", release)
		}
		return nil
	})
}
