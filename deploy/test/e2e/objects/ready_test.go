package objects_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func TestAWriteSentAsKubectlWaitReturnsIsJudgedByTheNewRule(t *testing.T) {
	t.Parallel()
	g := install(t, testcluster.Options{})
	g.start(3)
	targets := []struct {
		resource string
		try      func(*testcluster.Cluster, string, ...string) error
	}{{"pods", harness.TryPod}, {"configmaps", harness.TryConfigMap}}
	for i := range 100 {
		// Every fifth edit needs other webhooks, and the second half is of a team's rule.
		kind, name, target, message := "Rule", "edited", targets[i/5%2], fmt.Sprintf("edit-%d-", i)
		if i >= 50 {
			kind, name = "NamespacedRule", "shop/edited"
		}
		if i == 50 {
			g.kubectl("delete rule edited")
		}
		harness.Must(t, g.put(policy(kind, name, forbidding(target.resource, message))))
		g.kubectl("wait --for=condition=Ready --timeout=2m -n shop " + kind + "/edited")
		if err := harness.FailsWith(target.try(g.cluster, "shop", harness.Forbidden), message); err != nil {
			t.Fatalf("edit %d: %v", i, err)
		}
		// The API server keeps one connection, so only the replicas themselves can show that all have it.
		for _, replica := range g.replicas {
			harness.Must(t, harness.FailsWith(askDirectly(replica, target.resource), message))
		}
	}
}

func askDirectly(replica harness.Replica, resource string) error {
	kind := map[string]string{"pods": "Pod", "configmaps": "ConfigMap"}[resource]
	response, err := harness.Review(replica.Adapter.Address("webhook"), "/validate", fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{
		"uid":"1","operation":"CREATE","namespace":"shop","kind":{"version":"v1","kind":%q},"resource":{"version":"v1","resource":%q},
		"object":{"apiVersion":"v1","kind":%[1]q,"metadata":{"name":"a","labels":{"forbidden":""}}}}}`, kind, resource))
	if err != nil || response.Allowed {
		return err
	}
	return errors.New(response.Result.Message)
}

func TestNoForbiddenWriteGetsInThroughEditsRestartsAndTheLossOfEveryReplica(t *testing.T) {
	t.Parallel()
	g := install(t, testcluster.Options{})
	g.start(3)
	objects := map[string][2]string{"Rule": {"guard", "pods"}, "NamespacedRule": {"shop/guard", "configmaps"}}
	edit := func(spec func(resource string) string) {
		t.Helper()
		for kind, object := range objects {
			harness.Must(t, g.put(policy(kind, object[0], spec(object[1]))))
		}
	}
	awaitBoth := func(reason string, texts ...string) {
		t.Helper()
		for kind, object := range objects {
			g.await(kind+" "+object[0], reason, texts...)
		}
	}
	tryBoth := func() []error {
		return []error{harness.TryPod(g.cluster, "shop", harness.Forbidden), harness.TryConfigMap(g.cluster, "shop", harness.Forbidden)}
	}
	awaitDenials := func(message string) {
		t.Helper()
		harness.Await(t, func() error {
			errs := tryBoth()
			return errors.Join(harness.FailsWith(errs[0], message), harness.FailsWith(errs[1], message))
		})
	}
	edit(func(resource string) string { return forbidding(resource, "first") })
	awaitBoth("Enforced")

	var tries, admitted atomic.Int64
	var writing sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer writing.Wait()
	defer stop()
	writing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			for _, err := range tryBoth() {
				if tries.Add(1); err == nil {
					admitted.Add(1)
				}
			}
		}
	})

	for i := range 100 {
		edit(func(resource string) string { return forbidding(resource, fmt.Sprint("edit-", i)) })
	}
	awaitBoth("Enforced")
	awaitDenials("edit-99")
	harness.Must(t, harness.FailsWith(g.put(policy("Rule", "guard", notCompiling)), `Rule "guard": spec.settings.validations[0].expression: compilation failed`))

	// While Gavel is down a broken edit gets in, and policies can be deleted.
	harness.Must(t, g.put(policy("Rule", "doomed", forbidding("secrets", "never"))))
	g.killAll()
	edit(func(string) string { return notCompiling })
	harness.Must(t, g.resource("Rule", "").Delete(ctx, "doomed", metav1.DeleteOptions{}), g.put(policy("Rule", "other", forbidding("services", "never"))))
	g.start(2)
	awaitBoth("Invalid", "compilation failed", "as it was in generation 101")
	g.await("Rule other", "Enforced")
	awaitDenials("edit-99")

	harness.Must(t, g.cluster.RestartAPIServer())
	awaitDenials("edit-99")
	g.killAll()
	g.start(1)
	awaitDenials("edit-99")
	g.kubectl("label rule guard broken=but-editable")
	edit(func(resource string) string { return forbidding(resource, "mended") })
	awaitBoth("Enforced")
	awaitDenials("mended")
	if admitted.Load() > 0 || tries.Load() < 200 {
		t.Errorf("%d of %d forbidden writes were admitted", admitted.Load(), tries.Load())
	}
}
