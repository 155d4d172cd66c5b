package testcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
	log, err := c.createLog("kube-controller-manager")
	if err != nil {
		return err
	}
	manager := exec.Command(filepath.Join(c.assets, "kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--controllers="+strings.Join(names, ","),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")
	manager.Stdout, manager.Stderr = log, log
	if err := manager.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = manager.Wait() // It ends by being killed; an earlier end shows in its log.
		close(exited)
	}()
	c.cleanups = append(c.cleanups, func() error {
		if err := manager.Process.Kill(); errors.Is(err, os.ErrProcessDone) {
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("kube-controller-manager ended early:\n%s", output[max(0, len(output)-3000):])
		}
		<-exited
		return nil
	})
	return nil
}
