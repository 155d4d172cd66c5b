package operations_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func TestAPlatformsTermIsKeptAndReplicasOfDifferentRevisionsDoNotFight(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	old := gavel.StartReplica()
	harness.Must(t, kubectl("", "patch", "validatingwebhookconfiguration", "gavel", "--type=json",
		`--patch=[{"op":"add","path":"/webhooks/0/namespaceSelector/matchExpressions/0","value":{"key":"control-plane","operator":"DoesNotExist"}},
			{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]`))
	harness.Await(t, func() error {
		if *registered(t).Webhooks[0].FailurePolicy != "Fail" {
			return errors.New("the edit of the failure policy stands")
		}
		return nil
	})

	gavel.Policies = harness.Policies(t, podRule+harness.ForbidRule("settings", "configmaps"))
	newer := gavel.StartReplica()
	before := registered(t)
	awaitStatus(t, 1, "different revisions")
	awaitRenewals(t)
	now := registered(t)
	if now.ResourceVersion != before.ResourceVersion || len(now.Webhooks[0].Rules) != 2 {
		t.Errorf("the newer replica wrote %v\nand now it is %v", before, now)
	}

	// When the rollout is abandoned, the old replica's webhooks return.
	gavel.Remove(newer.Adapter)
	newer.Adapter.Stop()
	awaitStatus(t, 0, "healthy")
	webhook := registered(t).Webhooks[0]
	hasTerm := slices.ContainsFunc(webhook.NamespaceSelector.MatchExpressions, func(term metav1.LabelSelectorRequirement) bool { return term.Key == "control-plane" })
	if len(webhook.Rules) != 1 || !hasTerm {
		t.Errorf("got %v", webhook)
	}
	harness.Must(t, old.Adapter.Ready())
}

func deleteConfigurations() error {
	return kubectl("", "delete", "validatingwebhookconfiguration,mutatingwebhookconfiguration", "gavel")
}

func expectUnregistered(t *testing.T) {
	t.Helper()
	_, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "gavel", metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		t.Errorf("the configuration is back: %v", err)
	}
}

func TestARunningReplicaRestoresItsConfigurationsAndATerminatingOneDoesNot(t *testing.T) {
	adapter := harness.Install(t, useCluster(t), podRule).StartReplica("--drain", "2m").Adapter
	if owners := registered(t).OwnerReferences; len(owners) != 1 || owners[0].Name != harness.Namespace {
		t.Errorf("owners: %v", owners)
	}
	harness.Must(t, deleteConfigurations())
	awaitStatus(t, 0, "healthy")
	awaitEnforcement(t)

	adapter.Signal(syscall.SIGTERM)
	awaitStatus(t, 1, "draining")
	harness.Must(t, deleteConfigurations())
	awaitRenewals(t)
	adapter.Stop()
	expectUnregistered(t)
}

func TestAnInstallersConfigurationsAreFilledInButNeverRestored(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	harness.Must(t, cluster.Apply(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: gavel}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: gavel}}`))
	gavel.StartReplica()
	awaitEnforcement(t)
	harness.Must(t, deleteConfigurations())
	awaitStatus(t, 1, "install again")
	expectUnregistered(t)
}

func TestAReplicasOwnClockDoesNotDecideWhetherItIsAlive(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule)
	renew := func(name string, skew time.Duration) error {
		return cluster.Apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {renewTime: %q}, metadata: {name: %s, namespace: %s,
  labels: {gavel.dev/installation: gavel}, annotations: {gavel.dev/report: "{}"}}}`, time.Now().Add(skew).Format(metav1.RFC3339Micro), name, harness.Namespace))
	}
	harness.Must(t, renew("ahead", time.Hour), renew("behind", -time.Hour))
	gavel.StartReplica() // It removes the Leases of replicas that it takes for long dead.
	harness.Must(t, kubectl("", "get", "lease", "behind", "-n", harness.Namespace))
	harness.Await(t, func() error {
		harness.Must(t, renew("behind", -time.Hour))
		if status := run(t, "status").Stdout; !strings.Contains(status, "ahead has not reported") || strings.Contains(status, "behind has not") {
			return errors.New(status)
		}
		return nil
	})
}
