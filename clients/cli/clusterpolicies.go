package cli

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/clients/cli/internal/clusterpolicies"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const clusterPoliciesFlag = "cluster-policies"

// clusterPolicyFlags let a command take its policies from a cluster, as well as from -p.
type clusterPolicyFlags struct {
	cluster      *kubeconfigFlags
	wanted       bool
	installation string
	// warnings say what may be missing from them.
	warnings []report.Notice
	// missing and objects are as in clusterpolicies.Policies.
	missing []string
	objects [][]byte
}

// addClusterPolicyFlags adds --kubeconfig and --context too, unless the command has a cluster already.
func addClusterPolicyFlags(command *cobra.Command, cluster *kubeconfigFlags) *clusterPolicyFlags {
	f, flags := &clusterPolicyFlags{cluster: cluster}, command.Flags()
	flags.BoolVar(&f.wanted, clusterPoliciesFlag, false, "take the policies that a cluster enforces: its policy objects, and its installation's policy files")
	flags.StringVar(&f.installation, "installation", installation.DefaultName, "the name of that installation, as given to gavel adapter")
	if cluster == nil {
		f.cluster = &kubeconfigFlags{loading: clientcmd.NewDefaultClientConfigLoadingRules()}
		flags.StringVar(&f.cluster.loading.ExplicitPath, "kubeconfig", "", "the kubeconfig file for --cluster-policies (default: $KUBECONFIG, or ~/.kube/config)")
		flags.StringVar(&f.cluster.overrides.CurrentContext, "context", "", "its context")
	}
	return f
}

// fetch adds the cluster's policies to the set, until release is called. The namespace is that of -n, if any.
func (f *clusterPolicyFlags) fetch(command *cobra.Command, policies *PolicySet, namespace string) (release func(), err error) {
	if !f.wanted {
		return func() {}, nil
	}
	options := clusterpolicies.Options{Installation: f.installation}
	if options.Config, err = f.cluster.restConfig(); err != nil {
		return nil, err
	}
	ofContext, _, _ := f.cluster.clientConfig().Namespace() // The kubeconfig has just been read.
	options.Namespace = cmp.Or(namespace, ofContext)
	if options.Folder, err = os.MkdirTemp("", "gavel-cluster-policies-"); err != nil {
		return nil, err
	}
	release = func() { _ = os.RemoveAll(options.Folder) }
	found, err := clusterpolicies.Fetch(command.Context(), options)
	if err != nil {
		release()
		return nil, err
	}
	if policies.SyncedPolicies = options.Folder; found.Files != "" {
		// They are serving, so what a server only warns of must not stop the command.
		policies.Paths, policies.Strict = append(policies.Paths, found.Files), false
	}
	loadAs(command, policies, found.Replica)
	f.missing, f.objects = found.Missing, found.Objects
	for _, warning := range found.Warnings {
		f.warnings = append(f.warnings, report.Notice{Message: warning})
	}
	return release, nil
}

// withoutFolder takes the folder that fetch made, which is another in each run, out of an error.
func withoutFolder(err error, folder string) error {
	if folder == "" {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), folder+string(os.PathSeparator), ""))
}

// loadAs takes a replica's settings for those that the command was not given.
func loadAs(command *cobra.Command, policies *PolicySet, replica installation.Replica) {
	isUnset := func(flag string) bool { return !command.Flags().Changed(flag) }
	take(&policies.KubernetesVersion, replica.KubernetesVersion, isUnset("kubernetes-version") && replica.KubernetesVersion != "")
	take(&policies.Controllers, replica.Controllers, isUnset("controllers") && replica.Controllers != nil)
	take(&policies.Shadow, replica.Shadow, isUnset("shadow"))
	if replica.Synced == nil {
		return
	}
	own, theirs := &policies.NamespaceLimits, replica.Synced.Limits
	take(&own.Resources, theirs.Resources, isUnset("namespaced-resources"))
	take(&own.MaxObjects, theirs.MaxObjects, isUnset("namespaced-max-objects"))
	take(&own.MaxBytes, theirs.MaxBytes, isUnset("namespaced-max-bytes"))
	take(&own.MaxCost, theirs.MaxCost, isUnset("namespaced-max-cost"))
	take(&own.MaxExceptionLifetime, theirs.MaxExceptionLifetime, isUnset("namespaced-max-exception-lifetime"))
	take(&own.ExceptionNamespaces, theirs.ExceptionNamespaces, isUnset("policy-exception-namespaces"))
}

func take[T any](into *T, value T, wanted bool) {
	if wanted {
		*into = value
	}
}
