package command

import (
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gavel-policy/gavel/server"
)

const decisionLogFlag = "decision-log"

type decisionLogFlags struct {
	command *cobra.Command
	given   server.DecisionLogOptions
}

func addDecisionLogFlags(command *cobra.Command) *decisionLogFlags {
	f, flags := &decisionLogFlags{command: command}, command.Flags()
	flags.StringVar(&f.given.File, decisionLogFlag, "", "record decisions in this file as JSON Lines, or on standard output for -")
	flags.IntVar(&f.given.MaxMiB, decisionLogFlag+"-max-size", server.DefaultDecisionLogMiB, "rotate the decision log at this many MiB")
	flags.IntVar(&f.given.Backups, decisionLogFlag+"-backups", server.DefaultDecisionLogBackups, "how many rotated decision logs to keep")
	flags.BoolVar(&f.given.DenialsOnly, decisionLogFlag+"-denials-only", false, "record no allowed decisions")
	flags.Float64Var(&f.given.Sample, decisionLogFlag+"-sample", 1, "the share of allowed decisions to record; denials are all recorded")
	flags.StringArrayVar(&f.given.Redact, decisionLogFlag+"-redact", nil,
		"also redact the values at [KIND:]PATH, such as 'Pod:spec.containers[*].env[*].value'; may be repeated")
	return f
}

func (f *decisionLogFlags) options() (options server.DecisionLogOptions, err error) {
	switch options = f.given; {
	case options.File == "":
		f.command.Flags().Visit(func(flag *pflag.Flag) {
			if strings.HasPrefix(flag.Name, decisionLogFlag+"-") {
				err = fmt.Errorf("--%s needs --%s", flag.Name, decisionLogFlag)
			}
		})
	case options.MaxMiB <= 0 || options.Backups <= 0:
		err = errors.New("--decision-log-max-size and --decision-log-backups must be positive")
	case !(options.Sample > 0 && options.Sample <= 1):
		err = errors.New("--decision-log-sample must be above 0 and at most 1; to record no allowed decisions, give --decision-log-denials-only")
	case options.DenialsOnly && options.Sample != 1:
		err = errors.New("give either --decision-log-denials-only or --decision-log-sample")
	case options.File == "-":
		// Otherwise a reader that goes away would end the server.
		signal.Ignore(syscall.SIGPIPE)
		options.File, options.Stream = "", f.command.OutOrStdout()
	}
	return options, err
}
