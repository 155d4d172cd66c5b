package testcluster

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubectl runs kubectl as an administrator. It returns standard output, then standard error with its warnings.
// The error of a failed run quotes standard error.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	global := []string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + filepath.Join(c.Dir, "kubectl-cache")}
	kubectl := exec.CommandContext(ctx, filepath.Join(c.assets, "kubectl"), append(global, args...)...)
	var stdout, stderr bytes.Buffer
	kubectl.Stdin, kubectl.Stdout, kubectl.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := kubectl.Run()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String() + stderr.String(), err
}

// Apply runs "kubectl apply" on manifests. The API server, not kubectl, refuses unknown fields.
func (c *Cluster) Apply(manifests string) error {
	_, err := c.Kubectl(manifests, "apply", "--filename=-")
	return err
}

// ServiceAccountKubeconfig returns the path of a kubeconfig with a token of the account, in the account's namespace.
// It creates the account if need be, and grants it nothing.
func (c *Cluster) ServiceAccountKubeconfig(namespace, name string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", fmt.Errorf("creating ServiceAccount %s/%s: %w", namespace, name, err)
	}
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	path := filepath.Join(c.Dir, "kubeconfig_"+namespace+"_"+name)
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: name, Namespace: namespace}},
		CurrentContext: "test",
	}, path)
}

// EtcdURL is for loading more objects than the API server could take in reasonable time.
func (c *Cluster) EtcdURL() string { return c.environment.ControlPlane.Etcd.URL.String() }

func (c *Cluster) get(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	return c.Client.Discovery().RESTClient().Get().AbsPath(path).Do(ctx).Error()
}
