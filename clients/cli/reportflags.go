package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

// reportFlags are those of the commands that write a report.
type reportFlags struct {
	command            *cobra.Command
	format             *string
	baselineFile       string
	baseline           *report.Baseline
	excludedNamespaces []string
	// knowsExclusions is set where an adapter has judged, and left out its own.
	knowsExclusions bool
}

func addReportFlags(command *cobra.Command, formats ...string) *reportFlags {
	r := &reportFlags{command: command, format: addOutputFlag(command, formats...)}
	command.Flags().StringVar(&r.baselineFile, "baseline", "", "leave out the findings in this earlier output of -o json")
	command.Flags().StringSliceVar(&r.excludedNamespaces, "exclude-namespaces", nil, `namespaces that are not judged, as in the adapter; "" for none`)
	return r
}

// readBaseline comes first, so that a mistyped name does not cost a whole run.
func (r *reportFlags) readBaseline() (err error) {
	if r.baselineFile != "" {
		r.baseline, err = report.ReadBaseline(r.baselineFile, r.command.CommandPath())
	}
	return err
}

// conclude writes a report, and returns the error that carries its exit code. With strict, warnings fail it.
func (r *reportFlags) conclude(judged *report.Report, strict bool) error {
	if !r.knowsExclusions && !r.command.Flags().Changed("exclude-namespaces") {
		warnOfDefaultExclusions(judged)
	}
	if r.baseline != nil {
		r.baseline.SubtractFrom(judged)
	}
	if err := judged.Write(r.command.OutOrStdout(), r.command.ErrOrStderr(), *r.format); err != nil {
		return err
	}
	return outcome(judged.Count(report.Deny) > 0, judged.Incomplete() || strict && len(judged.Warnings) > 0)
}

// excludedByDefault are the adapter's default, and its own namespace in the install guide.
var excludedByDefault = []string{metav1.NamespaceSystem, "gavel-system"}

func warnOfDefaultExclusions(judged *report.Report) {
	for _, namespace := range excludedByDefault {
		at := slices.IndexFunc(judged.Results, func(result report.Result) bool {
			inside := result.Namespace == namespace || result.APIVersion == "v1" && result.Kind == "Namespace" && result.Name == namespace
			// A cluster always has objects there, so an audit says it only where it changes the outcome.
			return inside && result.NotJudged == "" && (judged.Cluster == "" || len(result.Findings) > 0)
		})
		if at >= 0 {
			judged.Warnings = append(judged.Warnings, report.Notice{File: judged.Results[at].File, Line: judged.Results[at].Line, Message: fmt.Sprintf(
				`a default installation leaves the namespace %[1]s out; add --exclude-namespaces %[1]s to do the same, or --exclude-namespaces "" if yours judges it`, namespace)})
		}
	}
}
