package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gavel-policy/gavel/clients/cli/internal/publish"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// publishFlags are gavel audit's --publish and --unattended.
type publishFlags struct {
	wanted, unattended bool
	output             *reportFlags
	fromCluster        *clusterPolicyFlags
}

func addPublishFlags(output *reportFlags, fromCluster *clusterPolicyFlags) *publishFlags {
	f, flags := &publishFlags{output: output, fromCluster: fromCluster}, output.command.Flags()
	flags.BoolVar(&f.wanted, "publish", false, "keep the findings in the cluster, as a PolicyReport for each namespace")
	flags.BoolVar(&f.unattended, "unattended", false, "with --publish: print no findings, and exit with 0 after a complete run whatever it found")
	return f
}

func (f *publishFlags) validate() error {
	if !f.wanted {
		if f.unattended {
			return errors.New("--unattended needs --publish")
		}
		return nil
	}
	for _, name := range []string{"selector", "baseline", "state", "compare"} {
		if f.output.command.Flags().Changed(name) {
			return fmt.Errorf("--publish cannot go with --%s: a report must have all that the cluster's objects are found to break", name)
		}
	}
	if mistakes := validation.IsDNS1123Subdomain(f.fromCluster.installation); len(mistakes) > 0 {
		return fmt.Errorf("--installation: %s", strings.Join(mistakes, "; "))
	}
	return nil
}

// conclude publishes an audit of one namespace, or of all, and ends the command.
func (f *publishFlags) conclude(audited *report.Report, namespace string, policyFiles []string) error {
	command, cluster := f.output.command, f.fromCluster.cluster
	options := publish.Options{
		Installation: f.fromCluster.installation, Namespace: namespace, ExcludedNamespaces: f.output.excludedNamespaces,
		Policies: slices.Clone(f.fromCluster.objects),
	}
	var err error
	if options.Config, err = cluster.restConfig(); err != nil {
		return err
	}
	options.LeaseNamespace, _, _ = cluster.clientConfig().Namespace() // The kubeconfig has just been read.
	for document, err := range manifest.ReadPaths(policyFiles, strings.NewReader("")) {
		if err == nil {
			options.Policies = append(options.Policies, document.JSON)
		}
	}
	published, err := publish.Run(command.Context(), audited, options)
	if err != nil {
		return err
	}
	defer command.PrintErrf("Reports: %d written, %d deleted, %d unchanged\n", published.Written, published.Deleted, published.Unchanged)
	audited.Warnings = append(audited.Warnings, published.Warnings...)
	if !f.unattended {
		audited.Errors = append(audited.Errors, published.Errors...)
		if len(f.fromCluster.missing) > 0 {
			audited.Errors = append(audited.Errors, report.Notice{Message: "the reports are marked as incomplete, since policies may be missing"})
		}
		return f.output.conclude(audited, false)
	}
	var problems []report.Notice
	for _, gap := range audited.Gaps {
		problems = append(problems, report.Notice{Message: gap.Cause})
	}
	problems = append(problems, published.Errors...)
	if err := report.WriteNotices(command.ErrOrStderr(), problems, audited.Warnings); err != nil {
		return err
	}
	return outcome(false, len(problems) > 0)
}

// abandon ends a run that could not audit at all. With nobody there to read the error, it goes to the reports and the Lease.
func (f *publishFlags) abandon(cause error, namespace string, now time.Time) error {
	if !f.unattended {
		return cause
	}
	return f.conclude(&report.Report{Time: now, Gaps: []report.Gap{{Cause: cause.Error(), Loaded: sets.New[string]()}}}, namespace, nil)
}
