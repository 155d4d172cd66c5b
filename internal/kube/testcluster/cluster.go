// Package testcluster runs a real etcd and kube-apiserver for tests.
package testcluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// defaultTimeout is long because tests of several packages start their servers at once.
const defaultTimeout = 4 * time.Minute

// Options configure a cluster. The zero value gives a single-stack API server with RBAC and no controllers.
type Options struct {
	// APIServerFlags replace the defaults of the same name, which has no dashes in front:
	// {"service-cluster-ip-range": "10.0.0.0/16,fd00::/108"}.
	APIServerFlags map[string]string
	// CRDPaths are files and folders of CRDs, served by the time Start returns.
	CRDPaths []string
	// Controllers are run by a kube-controller-manager, such as NamespaceController. With none, it is not started.
	Controllers []string
}

// Cluster is a running control plane. Its clients are administrators.
type Cluster struct {
	Config  *rest.Config
	Client  *kubernetes.Clientset
	Dynamic *dynamic.DynamicClient
	// Kubeconfig is the path of a file with Config's credentials.
	Kubeconfig string
	// Dir is removed by Stop. It holds kube-apiserver.log and kube-controller-manager.log.
	Dir string

	assets      string
	environment *envtest.Environment
	// cleanups run in reverse order.
	cleanups []func() error
	stop     sync.Once
}

// New starts a cluster that stops when the test ends. Under -short it skips the test.
// A start costs seconds, so prefer Shared unless the test stops the API server or needs flags of its own.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	SkipIfShort(t)
	cluster, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Errorf("stopping the cluster: %v", err)
		}
	})
	return cluster
}

// With no logger, envtest prints a stack in a process older than 30 s. SetLogger is not safe for parallel tests.
var silenceEnvtest = sync.OnceFunc(func() { log.SetLogger(zapr.NewLogger(zap.NewNop())) })

// Start starts a cluster from the programs in KUBEBUILDER_ASSETS. The caller must Stop it.
func Start(options Options) (*Cluster, error) {
	silenceEnvtest()
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		return nil, errors.New(`KUBEBUILDER_ASSETS is not set: run "make test-all", or set it to a folder with etcd, kube-apiserver and kubectl`)
	}
	dir, err := os.MkdirTemp("", "gavel-cluster-")
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{Dir: dir, assets: assets, cleanups: []func() error{func() error { return os.RemoveAll(dir) }}}
	if err := cluster.start(options); err != nil {
		err = fmt.Errorf("starting a cluster: %w\n%s", err, cluster.logTail())
		return nil, errors.Join(err, cluster.Stop())
	}
	return cluster, nil
}

func (c *Cluster) start(options Options) error {
	if err := c.configure(options); err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, c.environment.Stop)
	var err error
	if c.Config, err = c.environment.Start(); err != nil {
		return err
	}
	c.Config.QPS, c.Config.Burst = 5000, 10000
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubeconfig = filepath.Join(c.Dir, "kubeconfig")
	if err := os.WriteFile(c.Kubeconfig, c.environment.KubeConfig, 0o600); err != nil {
		return err
	}
	if err := c.awaitReady(); err != nil {
		return err
	}
	return c.startControllers(options.Controllers)
}

func (c *Cluster) configure(options Options) error {
	log, err := c.createLog("kube-apiserver")
	if err != nil {
		return err
	}
	// With a folder of our own, the certificates outlive a restart.
	server := &envtest.APIServer{CertDir: c.Dir, Out: log, Err: log}
	server.Address = "127.0.0.1"
	if server.Port, err = freePort(); err != nil {
		return err
	}
	server.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.0.0.0/16").
		// Otherwise open watches hold up a stop for a minute.
		Set("shutdown-watch-termination-grace-period", "1s").
		Set("shutdown-send-retry-after", "true")
	for name, value := range options.APIServerFlags {
		server.Configure().Set(strings.TrimLeft(name, "-"), value)
	}
	etcd := &envtest.Etcd{}
	etcd.Configure().Set("unsafe-no-fsync", "true")
	c.environment = &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: etcd},
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        options.CRDPaths,
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: defaultTimeout},
		ControlPlaneStartTimeout: defaultTimeout,
		ControlPlaneStopTimeout:  time.Minute,
	}
	return nil
}

// freePort stays below the ports that the system hands out: one of those may be gone before the API server binds it,
// at its start or at a restart.
func freePort() (_ string, err error) {
	const first, count, tries = 20000, 12000, 20
	for range tries {
		port := strconv.Itoa(first + rand.IntN(count))
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", port)); err == nil {
			return port, listener.Close()
		}
	}
	return "", err
}

// awaitReady waits for more than envtest does: the namespaces that tests write to are made after the server turns healthy.
func (c *Cluster) awaitReady() error {
	return poll(defaultTimeout, func() error {
		for _, path := range []string{"/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"} {
			if err := c.get(path); err != nil {
				return err
			}
		}
		return nil
	})
}

// RestartAPIServer stops the API server and starts it again, at the same address and on the same etcd.
func (c *Cluster) RestartAPIServer() error {
	if err := c.StopAPIServer(); err != nil {
		return err
	}
	return c.StartAPIServer()
}

// StopAPIServer begins an outage, which StartAPIServer ends.
func (c *Cluster) StopAPIServer() error {
	return c.environment.ControlPlane.APIServer.Stop()
}

// StartAPIServer starts the API server after StopAPIServer, and waits until it is ready.
func (c *Cluster) StartAPIServer() error {
	server := c.environment.ControlPlane.APIServer
	server.Args = nil //nolint:staticcheck // Start left the last command line here, and would take it for a template.
	if err := server.Start(); err != nil {
		return fmt.Errorf("starting the API server again: %w\n%s", err, c.logTail())
	}
	return c.awaitReady()
}

// Stop ends the cluster's processes and removes its files. Later calls do nothing.
func (c *Cluster) Stop() error {
	var errs []error
	c.stop.Do(func() {
		for i := len(c.cleanups) - 1; i >= 0; i-- {
			errs = append(errs, c.cleanups[i]())
		}
	})
	return errors.Join(errs...)
}

func (c *Cluster) createLog(program string) (*os.File, error) {
	log, err := os.Create(filepath.Join(c.Dir, program+".log"))
	if err == nil {
		c.cleanups = append(c.cleanups, log.Close)
	}
	return log, err
}

func (c *Cluster) logTail() []byte {
	log, _ := os.ReadFile(filepath.Join(c.Dir, "kube-apiserver.log")) // There is none if the server never ran.
	return log[max(0, len(log)-3000):]
}
