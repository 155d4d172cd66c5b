package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/check"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
)

func newCheckCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "check -p POLICIES PATH...",
		Short: "Judge manifests or AdmissionReviews as a cluster would",
		Long: `Judge manifests or AdmissionReviews as a cluster would: mutate, then validate.
Each PATH is a file or a folder; - is standard input. Each manifest sees the cluster as those before it left it.

The exit code is 0 if nothing is denied, 1 if something is, and 2 if anything could not be judged.`,
		Example: `  gavel check -p policies app.yaml
  helm template shop ./chart | gavel check -p policies --pods --strict -n shop -
  gavel check -p policies --state cluster.yaml --old live.yaml -o sarif app.yaml
  gavel check --cluster-policies -n shop app.yaml
  gavel check --server gavel-decide.gavel-system.svc:443 --server-ca ca.crt --server-token-file token -n shop app.yaml`,
		Args: needsPaths("manifests, or - for standard input"),
	}
	var options check.Options
	var user authenticationv1.UserInfo
	policies, state, server, now := addPolicyFlags(command), addStateFlag(command), addServerFlags(command), addNowFlag(command)
	policies.Strict = true
	fromCluster := addClusterPolicyFlags(command, nil)
	command.MarkFlagsMutuallyExclusive(clusterPoliciesFlag, "server")
	output := addReportFlags(command, report.FormatText, report.FormatJSON, report.FormatSARIF, report.FormatJUnit)
	flags := command.Flags()
	flags.StringArrayVar(&options.Old, "old", nil, "a file or folder of stored objects; a manifest of an object that is there is judged as an update")
	flags.StringVarP(&options.Namespace, "namespace", "n", "", `the namespace of manifests that name none (default "default")`)
	flags.StringVar(&user.Username, "as", simulator.DefaultUser, "the user who writes the manifests")
	flags.StringArrayVar(&user.Groups, "as-group", nil, "a group of that user; may be repeated")
	flags.BoolVar(&options.Explain, "explain", false, "show what each rule did, and the values behind each finding")
	flags.BoolVar(&options.Pods, "pods", false, "also judge the pods and other objects that each workload's controller would make")
	exclude := flags.StringArray("exclude", nil, "leave out the files and folders that match this `glob`; may be repeated")
	strict := flags.Bool("strict", false, "exit with 2 if the command itself warns of anything; a rule's findings do not count")
	quiet := flags.BoolP("quiet", "q", false, "in text, print only what needs attention")

	command.RunE = func(command *cobra.Command, paths []string) (err error) {
		if options.Exclude, err = manifest.ParseExclusions(*exclude); err != nil {
			return fmt.Errorf("--exclude: %w", err)
		}
		if err := output.readBaseline(); err != nil {
			return err
		}
		policies.Now = now()
		releasePolicies, err := fromCluster.fetch(command, policies, options.Namespace)
		if err != nil {
			return err
		}
		defer releasePolicies()
		decider, release, err := server.dialOrLoad(policies, backend)
		if err != nil {
			return err
		}
		defer release()
		options.Paths, options.State, options.Policies = paths, *state, policies.Paths
		options.User, options.Now, options.Stdin = simulator.Impersonate(user), now(), command.InOrStdin()
		options.ExcludedNamespaces, options.KubernetesVersion = output.excludedNamespaces, policies.KubernetesVersion
		connection, inCluster := decider.(*gavel.Conn)
		if inCluster {
			if inCluster, err = check.KnowsCluster(command.Context(), connection); err != nil {
				return err
			}
		}
		var checked *report.Report
		if output.knowsExclusions = inCluster; inCluster {
			checked, err = checkInCluster(command, connection, options)
		} else {
			checked, err = check.Run(command.Context(), decider, options)
		}
		if err != nil {
			return err
		}
		checked.Quiet, checked.Warnings = *quiet, append(checked.Warnings, fromCluster.warnings...)
		return output.conclude(checked, *strict)
	}
	return command
}

// checkInCluster has an adapter judge the manifests, and warns of the flags that stand for a cluster.
func checkInCluster(command *cobra.Command, connection *gavel.Conn, options check.Options) (*report.Report, error) {
	flags := command.Flags()
	if !flags.Changed("as") && !flags.Changed("as-group") {
		options.User = nil
	}
	checked, err := check.RunInCluster(command.Context(), connection, options)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"policies", "state", "old", "now", "kubernetes-version"} {
		if flags.Changed(name) {
			checked.Warnings = append(checked.Warnings, report.Notice{Message: "--" + name + " has no effect: this server goes by its cluster"})
		}
	}
	return checked, nil
}

func needsPaths(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			return errors.New("name a file or folder of " + what)
		}
		return nil
	}
}
