package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/clients/cli/internal/audit"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

func newAuditCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "audit -p POLICIES",
		Short: "Judge what already exists in a cluster",
		Long: `Judge each object in a cluster that a rule matches, as if it were being created. Nothing is written to the cluster
without --publish.

The exit code is 0 if nothing would be denied, 1 if something would, and 2 if anything could not be judged.
With --compare, it is 0 if the two audits agree, 1 if they do not, and 2 if anything could not be compared.`,
		Example: `  gavel audit -p policies
  gavel audit -p policies --context staging -n shop -o html > audit.html
  gavel audit -p policies -o json > known.json; gavel audit -p policies --baseline known.json
  gavel audit --cluster-policies --publish --exclude-namespaces kube-system,gavel-system
  gavel audit -p policies --compare gatekeeper`,
		Args: cobra.NoArgs,
	}
	options := audit.Options{Facts: backend.ClusterFacts}
	policies, cluster, now := addPolicyFlags(command), addKubeconfigFlags(command), addNowFlag(command)
	fromCluster := addClusterPolicyFlags(command, cluster)
	output := addReportFlags(command,
		report.FormatText, report.FormatJSON, report.FormatSARIF, report.FormatJUnit, report.FormatPolicyReport, report.FormatHTML)
	policies.Audit = true
	flags := command.Flags()
	command.Flag("namespace").Usage = "audit only this namespace"
	everywhere := flags.BoolP("all-namespaces", "A", false, "audit all namespaces and the cluster-scoped objects, as is the default without -n")
	flags.StringVarP(&options.LabelSelector, "selector", "l", "", "audit only the objects with these labels")
	flags.IntVar(&options.PageSize, "chunk-size", 500, "how many objects to list at a time")
	state, comparing := addStateFlag(command), addCompareFlag(output)
	publishing := addPublishFlags(output, fromCluster)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if options.PageSize <= 0 {
			return errors.New("--chunk-size must be positive")
		}
		if _, err := labels.Parse(options.LabelSelector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		if err := cmp.Or(publishing.validate(), output.readBaseline()); err != nil {
			return err
		}
		if !*everywhere {
			options.Namespace = cluster.namespace()
		}
		policies.Now = now()
		releasePolicies, err := fromCluster.fetch(command, policies, cluster.namespace())
		if err != nil {
			return publishing.abandon(err, options.Namespace, now())
		}
		defer releasePolicies()
		decider, err := policies.load(backend)
		if err != nil {
			return publishing.abandon(withoutFolder(err, policies.SyncedPolicies), options.Namespace, now())
		}
		if len(*state) > 0 {
			options.State, err = audit.ReadState(manifest.ReadPaths(*state, command.InOrStdin()))
		} else {
			options.Config, err = cluster.restConfig()
		}
		if err != nil {
			return err
		}
		if terminal.Is(command.ErrOrStderr()) {
			options.Progress = command.ErrOrStderr()
		}
		options.Policies, options.Now, options.ExcludedNamespaces = policies.Paths, now(), output.excludedNamespaces
		if comparing.value != "" {
			if err := report.WriteNotices(command.ErrOrStderr(), nil, fromCluster.warnings); err != nil {
				return err
			}
			return comparing.run(decider, options)
		}
		options.MissingPolicies, options.TraceReads = fromCluster.missing, publishing.wanted
		audited, err := audit.Run(command.Context(), decider, options)
		if err != nil {
			return publishing.abandon(err, options.Namespace, now())
		}
		audited.Warnings = append(audited.Warnings, fromCluster.warnings...)
		if publishing.wanted {
			return publishing.conclude(audited, options.Namespace, policies.Paths)
		}
		return output.conclude(audited, false)
	}
	return command
}
