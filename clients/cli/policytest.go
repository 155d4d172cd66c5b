package cli

import (
	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/policytest"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/testformat"
)

func newTestCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run policy test files",
		Long: `Run the documents of kind Test in files and folders, Gavel's and Kyverno's, and Gatekeeper's of kind Suite.

The exit code is 0 if every case passes, 1 if one fails, and 2 if one cannot run or there are none.`,
		Example: `  gavel test policies
  gavel test -o junit tests > junit.xml`,
		Args: needsPaths("tests"),
	}
	policies, now := addPolicyFlags(command), addNowFlag(command)
	command.Flag("policies").Usage = "use this policy file or folder, not those that the tests name; may be repeated"
	command.Flag("now").Usage = "the `time` for cases that name none, such as 2027-03-01T00:00:00Z (default: the present)"
	format := addOutputFlag(command, report.FormatText, report.FormatJUnit)

	command.RunE = func(command *cobra.Command, paths []string) error {
		runner := policytest.Runner{Policies: policies.Paths, Now: now(), KubernetesVersion: policies.KubernetesVersion, Load: func(paths []string) (gavel.Decider, error) {
			set := *policies
			set.Paths = paths
			return backend.Load(set)
		}}
		if withFormats, has := backend.(interface{ TestFormats() []testformat.Format }); has {
			runner.Formats, runner.CompiledCEL = withFormats.TestFormats(), policies.CompiledCEL
		}
		results := runner.Run(command.Context(), paths)
		if err := results.Write(command.OutOrStdout(), command.ErrOrStderr(), *format); err != nil {
			return err
		}
		return outcome(results.Failed(), results.Incomplete())
	}
	return command
}
