package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/policyflags"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

func newLintCommand(backend Backend) *cobra.Command {
	command := &cobra.Command{
		Use:   "lint -p POLICIES",
		Short: "Report every mistake in a policy set",
		Long: `Load a policy set and report every mistake, with its file and line.

An error gives exit code 2. A warning is about something that loads, but can never work or is
probably not meant; it gives exit code 0, or 1 with --strict.`,
		Example: "  gavel lint -p policies",
	}
	policies, now := addPolicyFlags(command), addNowFlag(command)
	policies.Strict = true
	strict := command.Flags().Bool("strict", false, "exit with 1 if there are warnings")

	command.RunE = func(command *cobra.Command, paths []string) error {
		// A shell's pattern after -p leaves all but the first file here.
		if policies.Paths = append(policies.Paths, paths...); len(policies.Paths) == 0 {
			return policyflags.ErrNoPolicies
		}
		problems := backend.Lint(*policies, now())
		warnings := 0
		for _, problem := range problems {
			if problem.Warning {
				warnings++
			}
		}
		if err := writeProblems(command.OutOrStdout(), problems, warnings); err != nil {
			return err
		}
		if summarizer, has := backend.(interface {
			LintSummary(PolicySet, []Problem) []string
		}); has {
			for _, line := range summarizer.LintSummary(*policies, problems) {
				if _, err := fmt.Fprintln(command.OutOrStdout(), line); err != nil {
					return err
				}
			}
		}
		return outcome(*strict && warnings > 0, len(problems) > warnings)
	}
	return command
}

func writeProblems(output io.Writer, problems []Problem, warnings int) error {
	palette := terminal.PaletteFor(output)
	var text strings.Builder
	for _, problem := range problems {
		if problem.File != "" {
			text.WriteString(plaintext.Line(report.Place(problem.File, problem.Line)) + ": ")
		}
		margin := palette.Bad("error:")
		if problem.Warning {
			margin = palette.Caution("warning:")
		}
		// Later lines point into an expression.
		for line := range strings.SplitSeq(problem.Message, "\n") {
			fmt.Fprintf(&text, "%s %s\n", margin, plaintext.Line(line))
			margin = "   "
		}
	}
	summary := "no problems"
	if len(problems) > 0 {
		summary = report.Plural(len(problems)-warnings, "error") + ", " + report.Plural(warnings, "warning")
	}
	_, err := fmt.Fprintln(output, text.String()+palette.Strong(summary))
	return err
}
