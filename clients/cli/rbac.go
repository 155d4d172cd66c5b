package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/cli/internal/rbac"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/leastrole"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func newRBACCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "rbac -p PATH",
		Short: "Print the least ClusterRole that a policy set needs",
		Long: `Print the ClusterRole that lets the adapter read what the policies read and, if they hold
quotas or unique values, keep its ledger.

A custom kind's resource name comes from its CRD, in the policy files or --state.
Without one the name is guessed, with a warning.`,
		Example: `  gavel rbac -p policies/ | kubectl apply -f -
  kubectl get crds -o yaml | gavel rbac -p policies/ --state -`,
		Args: cobra.NoArgs,
	}
	policies, state := addPolicyFlags(command), addStateFlag(command)
	fromCluster := addClusterPolicyFlags(command, nil)
	name := command.Flags().String("name", "gavel-policies", "the name of the ClusterRole")
	forCallers := command.Flags().Bool("decide", false, "for an adapter with --decide-listen: also let it get the objects that the policies match")
	forSync := command.Flags().Bool("sync", false, "for an adapter with --sync-policies: also let it watch Gavel's policy objects, and write their status")
	command.RunE = func(command *cobra.Command, _ []string) error {
		releasePolicies, err := fromCluster.fetch(command, policies, "")
		if err != nil {
			return err
		}
		defer releasePolicies()
		decider, err := policies.load(backend)
		if err != nil {
			return err
		}
		description, err := decider.Describe(command.Context(), &gavelv1.DescribeRequest{})
		if err != nil {
			return err
		}
		if err := report.WriteNotices(command.ErrOrStderr(), nil, append(report.PolicyWarnings(description), fromCluster.warnings...)); err != nil {
			return err
		}
		plurals, err := rbac.LoadPlurals(description.GetWorkloads(), slices.Concat(policies.Paths, *state), command.InOrStdin())
		if err != nil {
			return err
		}
		rules := leastrole.Rules(description, plurals.Of, *forCallers)
		if *forSync {
			rules = append(rules, leastrole.SyncRules()...)
		}
		return printRole(command, *name, rules, plurals.Guesses)
	}
	return command
}

// printRole also puts the warnings in the YAML, where they outlive the terminal.
func printRole(command *cobra.Command, name string, rules []rbacv1.PolicyRule, warnings []string) error {
	role, err := yaml.Marshal(rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Rules:      rules,
	})
	if err != nil {
		return err
	}
	var comments strings.Builder
	for _, warning := range warnings {
		command.PrintErrln("warning:", warning)
		comments.WriteString("# warning: " + warning + "\n")
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%s%s", &comments, role)
	return err
}
