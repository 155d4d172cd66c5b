package quota_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

func testQuotas(t *testing.T, d *deployment) {
	for name, test := range map[string]func(*testing.T){
		"creates of an existing name do not block":   testExistingName,
		"dry runs and denials commit nothing":        testNothingCommitted,
		"deleted and finished pods free their usage": testUsageIsFreed,
		"a namespace brings its objects along":       testJoiningNamespace,
		"mistakes show in conditions":                testConditions,
		"other kinds are counted":                    testOtherKinds,
		"a name that is created again holds nothing": testNameCreatedAgain,
		"what failed writes hold is worth a retry":   testFailedWrites,
		"another rule's failure stops no count":      testOtherRuleFails,
		"many namespaces are packed":                 testManyNamespaces,
		"usage is shown":                             func(t *testing.T) { testUsageIsShown(t, d) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testExistingName(t *testing.T) {
	m := newTeam(t, 1)
	m.limit(t, "pods: 50")
	must(t, m.createPod(0))
	for _, err := range concurrently(60, func(int) error { return m.createPod(0) }) {
		if !apierrors.IsAlreadyExists(err) {
			t.Fatalf("got %v, want the API server's own AlreadyExists", err)
		}
	}
	awaitLedger(t, m.name, "pods", 1, 0)
	if left := getQuota(t, m.name).Status.Reservations; len(left) != 1 {
		t.Fatalf("the creates should share one reservation that has not expired yet: %v", left)
	}
	must(t, errors.Join(concurrently(49, func(i int) error { return m.createPod(i + 1) })...))
	must(t, wantDenial(m.createPod(50), "exceeded quota"))
}

func testNameCreatedAgain(t *testing.T) {
	m := newTeam(t, 1)
	// One is for the creates' shared reservation. One is for a deleted object, which stays in used for a moment.
	m.limit(t, "configmaps: 2")
	configMaps := cluster.Client.CoreV1().ConfigMaps(m.namespace(0))
	create := func(name string) error {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return err
	}
	for range 5 {
		must(t, errors.Join(create("again"), configMaps.Delete(ctx, "again", metav1.DeleteOptions{})))
	}
	// All the room is back sooner than a reservation could expire.
	testcluster.Eventually(t, 45*time.Second, func() error {
		if err := create("first"); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		return create("second")
	})
}

// testFailedWrites has a namespace's own ResourceQuota, which comes after every webhook, refuse what Gavel has reserved for.
func testFailedWrites(t *testing.T) {
	m := newTeam(t, 2)
	m.limit(t, "pods: 4")
	limitNamespace(t, m.namespace(0), "1")
	must(t, m.createPod(0))
	for _, err := range concurrently(3, func(i int) error { return m.createPod(2 * (i + 1)) }) {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "exceeded quota: pods") {
			t.Fatalf("got %v, want the ResourceQuota's refusal", err)
		}
	}
	awaitLedger(t, m.name, "pods", 1, 3)
	if err := m.withoutRetries(t).createPod(1); !apierrors.IsTooManyRequests(err) || wantDenial(err, "pods=3 reserved for recent writes") != nil {
		t.Errorf("the sibling namespace got %v", err)
	}
}

// testOtherRuleFails counts autoscalers in version 2, which the rule for version 1 cannot read.
func testOtherRuleFails(t *testing.T) {
	m := newTeam(t, 1)
	must(t, cluster.Apply(fmt.Sprintf(`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: %s},
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}}}`, m.namespace(0))))
	const name = "count/horizontalpodautoscalers.autoscaling"
	m.limit(t, name+": 5")
	awaitLedger(t, m.name, name, 1, 0)
}

func testNothingCommitted(t *testing.T) {
	m := newTeam(t, 1)
	m.limit(t, "pods: 1, cpu: 1.5")
	before := getQuota(t, m.name).ResourceVersion
	must(t, createPod(m.namespace(0), newPod("dry"), metav1.DryRunAll))
	unspecified := newPod("unspecified")
	unspecified.Spec.Containers[0].Resources.Requests = nil
	must(t, wantDenial(createPod(m.namespace(0), unspecified), "failed quota: "+m.name+": must specify cpu for: app"))
	if quota := getQuota(t, m.name); quota.ResourceVersion != before {
		t.Errorf("the quota was written to: %+v", quota.Status)
	}
	must(t, m.createPod(0))
	must(t, wantDenial(createPod(m.namespace(0), newPod("dry"), metav1.DryRunAll),
		"exceeded quota: "+m.name+", requested: cpu=1,pods=1, used: cpu=1,pods=1, limited: cpu=1500m,pods=1"))
}

func testUsageIsFreed(t *testing.T) {
	m := newTeam(t, 1)
	m.limit(t, "pods: 2, count/pods: 9")
	must(t, errors.Join(concurrently(2, m.createPod)...))
	awaitLedger(t, m.name, "pods", 2, 0)
	pods := cluster.Client.CoreV1().Pods(m.namespace(0))
	must(t, pods.Delete(ctx, podName(0), metav1.DeleteOptions{}))
	awaitLedger(t, m.name, "pods", 1, 0)
	_, err := pods.Patch(ctx, podName(1), types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	awaitLedger(t, m.name, "pods", 0, 0)
	awaitLedger(t, m.name, "count/pods", 1, 0)
}

func wantCondition(t *testing.T, quota, kind string, status metav1.ConditionStatus, reason string, texts ...string) {
	t.Helper()
	got := meta.FindStatusCondition(getQuota(t, quota).Status.Conditions, kind)
	if got == nil || got.Status != status || got.Reason != reason {
		t.Fatalf("%s of %s is %+v, want %s for %s", kind, quota, got, status, reason)
	}
	for _, text := range texts {
		if !strings.Contains(got.Message, text) {
			t.Errorf("%s of %s says %q, without %q", kind, quota, got.Message, text)
		}
	}
}

func testJoiningNamespace(t *testing.T) {
	m := newTeam(t, 1)
	addQuota(t, m.name, fmt.Sprintf("{annotations: {example.com/owner: %q}}", "owner of "+m.name), "pods: 2")
	must(t, errors.Join(concurrently(3, m.createPod)...))
	annotate := func(value string) {
		_, err := cluster.Client.CoreV1().Namespaces().Patch(ctx, m.namespace(0), types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/owner":%q}}}`, value), metav1.PatchOptions{})
		must(t, err)
	}
	annotate("owner of " + m.name)
	awaitLedger(t, m.name, "pods", 3, 0)
	wantCondition(t, m.name, quotaapi.Exceeded, metav1.ConditionTrue, "OverLimit", "used: pods=3, limited: pods=2")
	must(t, wantDenial(m.createPod(3), "exceeded quota"))
	annotate("someone else")
	awaitLedger(t, m.name, "pods", 0, 0)
	if listed := getQuota(t, m.name).Status.Namespaces; len(listed) != 0 {
		t.Errorf("a namespace that left is still listed: %v", listed)
	}
}

func testConditions(t *testing.T) {
	m := newTeam(t, 1)
	addQuota(t, m.name+"-selector", "{labels: {matchExpressions: [{key: team, operator: Near}]}}", "pods: 0")
	wantCondition(t, m.name+"-selector", quotaapi.Enforced, metav1.ConditionFalse, "InvalidSelector", "Near")
	m.limit(t, "pods: 1, podz: 1, count/deployments.apps: 0")
	wantCondition(t, m.name, quotaapi.Enforced, metav1.ConditionFalse, "ResourceNotCharged", "podz: not a name", "no rule charges deployments.apps")
	wantCondition(t, m.name, quotaapi.Counted, metav1.ConditionTrue, "Counted")
	must(t, m.createPod(0))
	must(t, wantDenial(m.createPod(1), "exceeded quota: "+m.name+","))
}

func testOtherKinds(t *testing.T) {
	m := newTeam(t, 1)
	m.limit(t, "secrets: 1, services.nodeports: 1")
	secrets, services := cluster.Client.CoreV1().Secrets(m.namespace(0)), cluster.Client.CoreV1().Services(m.namespace(0))
	generated := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "token-"}}
	_, err := secrets.Create(ctx, generated, metav1.CreateOptions{})
	must(t, err)
	_, err = secrets.Create(ctx, generated, metav1.CreateOptions{})
	must(t, wantDenial(err, "requested: secrets=1"))
	awaitLedger(t, m.name, "secrets", 1, 0)

	expose := func(name string) error {
		_, err := services.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		must(t, err)
		_, err = services.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"type":"NodePort"}}`), metav1.PatchOptions{})
		return err
	}
	must(t, expose("first"))
	must(t, wantDenial(expose("second"), "requested: services.nodeports=1"))
	awaitLedger(t, m.name, "services.nodeports", 1, 0)
}

func testUsageIsShown(t *testing.T, d *deployment) {
	m := newTeam(t, 2)
	m.limit(t, "pods: 4")
	must(t, errors.Join(concurrently(2, m.createPod)...))
	must(t, wantDenial(createPod(m.namespace(1), newPod(refusedPrefix)), "other.example.com"))
	awaitLedger(t, m.name, "pods", 2, 1)

	want := strings.ReplaceAll(`NAME
  RESOURCE HARD USED RESERVED USAGE
  pods 4 2 1 [##########+++++.....] 75%
  NAME-0 1 0 [#####...............] 25%
  NAME-1 1 1 [#####+++++..........] 50%`, "NAME", m.name)
	if shown := harness.Run(t, "quota", m.name, "--kubeconfig", cluster.Kubeconfig); strings.Join(strings.Fields(shown.Stdout), " ") != strings.Join(strings.Fields(want), " ") {
		t.Errorf("gavel quota gave %+v, want\n%s", shown, want)
	}
	var listed struct {
		Quotas []struct {
			Name     string
			Reserved map[string]string
		}
	}
	must(t, json.Unmarshal([]byte(harness.Run(t, "quota", "-n", m.namespace(0), "-o", "json", "--kubeconfig", cluster.Kubeconfig).Stdout), &listed))
	if len(listed.Quotas) != 1 || listed.Quotas[0].Name != m.name || listed.Quotas[0].Reserved["pods"] != "1" {
		t.Errorf("gavel quota -o json gave %+v", listed)
	}
	if missing := harness.Run(t, "quota", "absent", "--kubeconfig", cluster.Kubeconfig); missing.ExitCode != 2 || !strings.Contains(missing.Stderr, `"absent"`) {
		t.Errorf("for a quota that does not exist: %+v", missing)
	}
	columns, err := cluster.Kubectl("", "get", "crq", m.name, "--no-headers")
	if got := strings.Join(strings.Fields(columns), " "); err != nil || !strings.HasPrefix(got, m.name+` {"pods":4} {"pods":"2"} True True`) {
		t.Errorf("kubectl get gave %q, %v", got, err)
	}
	eventually(t, func() error {
		quota, share := `quota="`+m.name+`"`, `namespace="`+m.namespace(1)+`"`
		got := [...]float64{
			d.sum("gavel_quota_hard", quota), d.sum("gavel_quota_used", quota), d.sum("gavel_quota_reserved", quota),
			d.sum("gavel_quota_namespace_used", quota, share), d.sum("gavel_quota_namespace_reserved", quota, share),
		}
		if got != [...]float64{4, 2, 1, 1, 1} {
			return fmt.Errorf("the metrics are %v", got)
		}
		return nil
	})
}

func TestTheCRDRefuses(t *testing.T) {
	useCluster(t)
	const selector = "{labels: {matchLabels: {a: b}}}"
	for name, c := range map[string]struct{ selector, hard, want string }{
		"no selector":                 {"{}", "pods: 1", "must restrict the selected projects"},
		"null selectors":              {"{labels: null, annotations: null}", "pods: 1", "must restrict the selected projects"},
		"empty annotations":           {"{annotations: {}}", "pods: 1", "must restrict the selected projects"},
		"empty labels":                {"{labels: {}, annotations: {a: b}}", "pods: 1", "must restrict the selected projects"},
		"a negative number":           {selector, "pods: -1", "spec.quota.hard.pods"},
		"a negative quantity":         {selector, `cpu: "-100m"`, "spec.quota.hard.cpu"},
		"a negative fraction":         {selector, "cpu: -0.5", "spec.quota.hard.cpu"},
		"a boolean":                   {selector, "cpu: true", "spec.quota.hard.cpu"},
		"a map":                       {selector, "requests: {cpu: 1}", "spec.quota.hard.requests"},
		"an empty map":                {selector, "cpu: {}", "spec.quota.hard.cpu"},
		"a list":                      {selector, "cpu: [1]", "spec.quota.hard.cpu"},
		"an empty list":               {selector, "cpu: []", "spec.quota.hard.cpu"},
		"an exponent too big to hold": {selector, `cpu: "1e999999999"`, "spec.quota.hard.cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := createQuota(t, "invalid", c.selector, c.hard); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
	t.Run("but not a fraction without quotes", func(t *testing.T) {
		must(t, createQuota(t, "fraction", selector, "requests.cpu: 0.5"))
		if hard := getQuota(t, "fraction").Spec.Quota.Hard["requests.cpu"]; hard.MilliValue() != 500 {
			t.Errorf("the limit is %s", &hard)
		}
	})
	t.Run("but not the null that OpenShift writes", func(t *testing.T) {
		must(t, createQuota(t, "openshift", "{labels: null, annotations: {openshift.io/requester: ada}}", `pods: "10", secrets: 20`))
	})
}
