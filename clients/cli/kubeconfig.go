package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// client-go's own limit of 5 requests a second is too low even for discovery.
const (
	clusterRequestsPerSecond = 100
	clusterRequestBurst      = 200
)

// kubeconfigFlags are kubectl's flags for reaching a cluster: --kubeconfig, --context, -n, --as and so on.
type kubeconfigFlags struct {
	loading   *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func addKubeconfigFlags(command *cobra.Command) *kubeconfigFlags {
	cluster := &kubeconfigFlags{loading: clientcmd.NewDefaultClientConfigLoadingRules()}
	command.Flags().StringVar(&cluster.loading.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, or ~/.kube/config)")
	clientcmd.BindOverrideFlags(&cluster.overrides, command.Flags(), clientcmd.RecommendedConfigOverrideFlags(""))
	return cluster
}

func (k *kubeconfigFlags) clientConfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.loading, &k.overrides)
}

func (k *kubeconfigFlags) restConfig() (*rest.Config, error) {
	config, err := k.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: give --kubeconfig, or set %s", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = clusterRequestsPerSecond, clusterRequestBurst
	return config, nil
}

// namespace is the value of -n, which is empty when the flag was not given.
func (k *kubeconfigFlags) namespace() string { return k.overrides.Context.Namespace }
