package harness

import (
	"context"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// Namespace is the adapters' own, whose writes are never judged.
const Namespace = "gavel-system"

// Installation is Gavel in a test cluster: replicas that register themselves behind one Balancer.
// A cluster holds one at a time. When the test ends, its objects are deleted.
type Installation struct {
	*Balancer
	// Kubeconfig is what adapters are given: at first an administrator's, in Namespace.
	Kubeconfig string
	// Policies is the path of the file that servers are given.
	Policies string

	t testing.TB
}

// Replica is the two processes of a pod.
type Replica struct{ Server, Adapter *Process }

// Install prepares an installation with no replicas.
func Install(t testing.TB, cluster *testcluster.Cluster, policies string) *Installation {
	t.Helper()
	ctx, name := context.Background(), installation.DefaultName
	_, err := cluster.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		t.Fatal(err)
	}
	i := &Installation{Balancer: NewBalancer(t), Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), Policies: Policies(t, policies), t: t}
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.Contexts[config.CurrentContext].Namespace = Namespace
	if err := clientcmd.WriteToFile(*config, i.Kubeconfig); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		registrations := cluster.Client.AdmissionregistrationV1()
		for _, err := range []error{
			registrations.ValidatingWebhookConfigurations().Delete(ctx, name, metav1.DeleteOptions{}),
			registrations.MutatingWebhookConfigurations().Delete(ctx, name, metav1.DeleteOptions{}),
			cluster.Client.CoreV1().Secrets(Namespace).Delete(ctx, name+"-tls", metav1.DeleteOptions{}),
			cluster.Client.CoordinationV1().Leases(Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		} {
			if err != nil && !apierrors.IsNotFound(err) {
				t.Error(err)
			}
		}
	})
	return i
}

// StartReplica starts a server and an adapter with extra flags, and balances to it once it is ready.
// The API server learns of a new registration a moment later, so await the first denial.
func (i *Installation) StartReplica(adapterArgs ...string) Replica {
	i.t.Helper()
	server := Serve(i.t, "-p", i.Policies, "--reload-interval", "50ms")
	return Replica{server, i.StartAdapter(server, adapterArgs...)}
}

// StartAdapter is StartReplica for a server that is already running.
func (i *Installation) StartAdapter(server *Process, args ...string) *Process {
	i.t.Helper()
	adapter := Adapter(i.t, server, slices.Concat([]string{"--kubeconfig", i.Kubeconfig, "--register-url", i.URL()}, args)...).WaitReady()
	i.Add(adapter)
	return adapter
}
