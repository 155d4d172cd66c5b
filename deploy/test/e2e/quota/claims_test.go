package quota_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

func newIngress(name string, hosts ...string) *networkingv1.Ingress {
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, host := range hosts {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: host})
	}
	return ingress
}

func storeIngress(namespace string, ingress *networkingv1.Ingress, dryRun ...string) error {
	return retryOnTooManyRequests(func() error {
		_, err := cluster.Client.NetworkingV1().Ingresses(namespace).Create(ctx, ingress, metav1.CreateOptions{DryRun: dryRun})
		return err
	})
}

func createIngress(namespace, name string, hosts ...string) error {
	return storeIngress(namespace, newIngress(name, hosts...))
}

func deleteIngress(t *testing.T, namespace, name string) {
	t.Helper()
	must(t, cluster.Client.NetworkingV1().Ingresses(namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}

// awaitClaim waits until the value's claim names the holder and has no pending write, or for "" is gone.
func awaitClaim(t *testing.T, value, holder string) {
	t.Helper()
	eventually(t, func() error {
		claims, err := cluster.Dynamic.Resource(quotaapi.Kind.GroupVersion().WithResource("valueclaims")).List(ctx, metav1.ListOptions{})
		must(t, err)
		got := ""
		for _, claim := range claims.Items {
			if spec := claim.Object["spec"].(map[string]any); spec["value"] == value {
				if got, _, _ = unstructured.NestedString(spec, "holder", "name"); spec["pending"] != nil {
					got += " (pending)"
				}
			}
		}
		if got != holder {
			return fmt.Errorf("the claim on %s is held by %q, want %q", value, got, holder)
		}
		return nil
	})
}

// wantOneWinner checks two writes that wanted the same value. holders name them as a denial would.
func wantOneWinner(t *testing.T, errs []error, holders ...string) (winner int) {
	t.Helper()
	if errs[0] != nil {
		winner = 1
	}
	if err := errors.Join(errs[winner], wantDenial(errs[1-winner], holders[winner])); err != nil {
		t.Errorf("one of %v should be stored, and the other told of it: %v", holders, err)
	}
	return winner
}

func testClaims(t *testing.T) {
	for range runs(t) {
		t.Run("simultaneous pairs give no duplicate", testPairs)
	}
	for name, test := range map[string]func(*testing.T){
		"a host is free once its holder is deleted": func(t *testing.T) {
			m := newTeam(t, 2)
			must(t, createIngress(m.namespace(0), "first", m.name))
			testHandover(t, m, "first", m.name)
		},
		"a host can be handed on at once":               testImmediateHandovers,
		"one write may add only so many hosts":          testManyHosts,
		"a host is free once its holder drops it":       testHostChanged,
		"refused writes and dry runs keep no claim":     testNoClaimKept,
		"a namespace keeps a value while any object is": testSharedInNamespace,
		"one snapshot class becomes the default":        testDefaultClass,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testPairs(t *testing.T) {
	const pairs = 50
	m := newTeam(t, 2)
	name := func(i int) string { return fmt.Sprintf("%s-host%d", m.name, i/2) }
	errs := concurrently(2*pairs, func(i int) error { return createIngress(m.namespace(i), name(i), name(i)) })
	for i := 0; i < len(errs); i += 2 {
		wantOneWinner(t, errs[i:i+2], "Ingress "+m.namespace(0)+"/"+name(i), "Ingress "+m.namespace(1)+"/"+name(i))
	}
	hosts := map[string]int{}
	for _, namespace := range m.namespaces {
		stored, err := cluster.Client.NetworkingV1().Ingresses(namespace).List(ctx, metav1.ListOptions{})
		must(t, err)
		for _, ingress := range stored.Items {
			if hosts[ingress.Spec.Rules[0].Host]++; hosts[ingress.Spec.Rules[0].Host] > 1 {
				t.Errorf("%s is stored twice", ingress.Spec.Rules[0].Host)
			}
		}
	}
	if len(hosts) != pairs {
		t.Errorf("%d hosts are stored, want %d", len(hosts), pairs)
	}
}

// testHandover expects that a create sent 5 s after the holder's deletion, at the latest, passes.
func testHandover(t *testing.T, m team, holder, host string) {
	deleteIngress(t, m.namespace(0), holder)
	for deleted := time.Now(); ; {
		sent := time.Since(deleted)
		err := createIngress(m.namespace(1), "second", host)
		if err == nil {
			t.Logf("the host was taken by a create sent %v after the deletion", sent)
			return
		}
		if sent > 5*time.Second {
			t.Fatalf("%v after the deletion: %v", sent, err)
		}
	}
}

func testImmediateHandovers(t *testing.T) {
	m := newTeam(t, 2)
	must(t, errors.Join(concurrently(16, func(lane int) (err error) {
		host := fmt.Sprint(m.name, "-", lane)
		for i := 0; i < 6*runs(t) && err == nil; i++ {
			err = errors.Join(createIngress(m.namespace(i), host, host),
				cluster.Client.NetworkingV1().Ingresses(m.namespace(i)).Delete(ctx, host, metav1.DeleteOptions{}))
		}
		return err
	})...))
}

func testManyHosts(t *testing.T) {
	m := newTeam(t, 1)
	var hosts []string
	for i := range 1000 {
		hosts = append(hosts, fmt.Sprint(m.name, "-", i))
	}
	must(t, wantDenial(createIngress(m.namespace(0), "many", hosts...), "spec.rules[250].host: one write may add at most 250 values"))
	must(t, createIngress(m.namespace(0), "most", hosts[:250]...))
}

func testHostChanged(t *testing.T) {
	m := newTeam(t, 2)
	before, after := m.name+"-before", m.name+"-after"
	must(t, createIngress(m.namespace(0), "first", before))
	_, err := cluster.Client.NetworkingV1().Ingresses(m.namespace(0)).Patch(ctx, "first", types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"rules":[{"host":%q}]}}`, after), metav1.PatchOptions{})
	must(t, err)
	awaitClaim(t, after, "first")
	awaitClaim(t, before, "")
	must(t, createIngress(m.namespace(1), "second", before))
	must(t, wantDenial(createIngress(m.namespace(1), "third", after), "Ingress "+m.namespace(0)+"/first"))
}

func testNoClaimKept(t *testing.T) {
	m := newTeam(t, 2)
	taken := m.name + "-taken"
	must(t, wantDenial(createIngress(m.namespace(0), refusedPrefix, taken), "other.example.com"))
	must(t, wantDenial(storeIngress(m.namespace(1), newIngress("dry", taken), metav1.DryRunAll), "reserved for a recent write"))
	// With eight more hosts, some are sure enough to be claimed before the one that is taken.
	var free []string
	for i := range 8 {
		free = append(free, fmt.Sprintf("%s-free%d", m.name, i))
	}
	must(t, wantDenial(createIngress(m.namespace(1), "greedy", append(free, taken)...), "spec.rules[8].host"))
	must(t, storeIngress(m.namespace(1), newIngress("dry", free...), metav1.DryRunAll))
	must(t, createIngress(m.namespace(0), "modest", free...))
}

func testSharedInNamespace(t *testing.T) {
	m := newTeam(t, 2)
	create := func(namespace, name string) error {
		ingress := newIngress(name, namespace+name)
		ingress.Labels = map[string]string{"tenant": m.name}
		return storeIngress(namespace, ingress)
	}
	errs := concurrently(2, func(i int) error { return create(m.namespace(i), "first") })
	winner := wantOneWinner(t, errs, "Ingress "+m.namespace(0)+"/first", "Ingress "+m.namespace(1)+"/first")
	own, other := m.namespace(winner), m.namespace(1-winner)
	must(t, create(own, "second"))
	awaitClaim(t, m.name, "first")
	deleteIngress(t, own, "first")
	awaitClaim(t, m.name, "second")
	must(t, wantDenial(create(other, "first"), "Ingress "+own+"/second"))
	deleteIngress(t, own, "second")
	awaitClaim(t, m.name, "")
	must(t, create(other, "first"))
}

// testDefaultClass also shows that a kind which is installed after the adapters have started is picked up.
func testDefaultClass(t *testing.T) {
	must(t, cluster.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotclasses.snapshot.storage.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for a test"}
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names: {kind: VolumeSnapshotClass, plural: volumesnapshotclasses}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`))
	classes := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "snapshot.storage.k8s.io", Version: "v1", Resource: "volumesnapshotclasses"})
	eventually(t, func() error {
		_, err := classes.List(ctx, metav1.ListOptions{})
		return err
	})
	driver := newTeam(t, 0).name
	names := []string{driver + "-gold", driver + "-silver"}
	create := func(i int) error {
		class := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "driver": driver, "deletionPolicy": "Delete",
		}}
		class.SetName(names[i])
		class.SetAnnotations(map[string]string{"snapshot.storage.kubernetes.io/is-default-class": "true"})
		_, err := classes.Create(ctx, class, metav1.CreateOptions{})
		return err
	}
	winner := wantOneWinner(t, concurrently(2, create), names...)
	awaitClaim(t, driver, names[winner])
	must(t, classes.Delete(ctx, names[winner], metav1.DeleteOptions{}))
	eventually(t, func() error { return create(1 - winner) })
}
