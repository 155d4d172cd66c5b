package testcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Controllers that tests often want. Any other name that kube-controller-manager knows works too.
const (
	NamespaceController = "namespace-controller"
	GarbageCollector    = "garbage-collector-controller"
)

func (c *Cluster) startControllers(names []string) error {
	if len(names) == 0 {
		return nil
	}
	stop, err := c.runManager(c.Kubeconfig, names)
	if err == nil {
		c.cleanups = append(c.cleanups, stop)
	}
	return err
}

// RunControllers runs controllers until the test ends, as the users that they have in a real cluster:
// system:kube-controller-manager or, with ownAccounts, a ServiceAccount each.
func (c *Cluster) RunControllers(t testing.TB, ownAccounts bool, names ...string) {
	t.Helper()
	manager := envtest.User{Name: user.KubeControllerManager}
	if !ownAccounts {
		manager.Groups = []string{user.SystemPrivilegedGroup}
	}
	authenticated, err := c.environment.AddUser(manager, nil)
	if err != nil {
		t.Fatal(err)
	}
	kubeconfig, err := authenticated.KubeConfig()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := errors.Join(err, os.WriteFile(path, kubeconfig, 0o600)); err != nil {
		t.Fatal(err)
	}
	stop, err := c.runManager(path, names, fmt.Sprint("--use-service-account-credentials=", ownAccounts))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
}

func (c *Cluster) runManager(kubeconfig string, names []string, flags ...string) (stop func() error, err error) {
	log, err := c.createLog("kube-controller-manager")
	if err != nil {
		return nil, err
	}
	manager := exec.Command(filepath.Join(c.assets, "kube-controller-manager"), append(flags,
		"--kubeconfig="+kubeconfig, "--controllers="+strings.Join(names, ","),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")...)
	manager.Stdout, manager.Stderr = log, log
	if err := manager.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = manager.Wait() // It ends by being killed; an earlier end shows in its log.
		close(exited)
	}()
	return func() error {
		if err := manager.Process.Kill(); errors.Is(err, os.ErrProcessDone) {
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("kube-controller-manager ended early:\n%s", output[max(0, len(output)-3000):])
		}
		<-exited
		return nil
	}, nil
}
