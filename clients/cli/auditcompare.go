package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/cli/internal/audit"
	"github.com/gavel-policy/gavel/clients/cli/internal/compare"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
)

// compareFlag is gavel audit's --compare.
type compareFlag struct {
	choice
	output *reportFlags
}

func (*compareFlag) Type() string { return "engine" }

func addCompareFlag(output *reportFlags) *compareFlag {
	engines := slices.Sorted(maps.Keys(compare.Sources))
	flag := &compareFlag{choice{allowed: engines}, output}
	output.command.Flags().Var(flag, "compare", "list where the findings differ from another engine's audit of the cluster: "+strings.Join(engines, ", "))
	// This fails only for a flag that does not exist.
	_ = output.command.RegisterFlagCompletionFunc("compare", cobra.FixedCompletions(engines, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func (c *compareFlag) run(decider gavel.Decider, options audit.Options) error {
	command, format := c.output.command, *c.output.format
	switch {
	case format != report.FormatText && format != report.FormatJSON:
		return fmt.Errorf("--compare writes text or json, not %s", format)
	case options.LabelSelector != "":
		return errors.New("--compare cannot go with --selector: the other engine's records have no labels")
	case c.output.baselineFile != "":
		return errors.New("--compare cannot go with --baseline")
	}
	comparison, err := compare.Run(command.Context(), decider, compare.Sources[c.value], options)
	if err != nil {
		return err
	}
	if err := comparison.Write(command.OutOrStdout(), command.ErrOrStderr(), format); err != nil {
		return err
	}
	return outcome(comparison.Count(compare.Disagree) > 0, comparison.Incomplete())
}
