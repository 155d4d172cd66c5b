// Package command is the gavel command line. To ship modules of your own, call Main from your own main package.
//
// Commands live in two places. Those that run the server or the adapter (serve, adapter and dev) are here, with
// version, since only deploy may import both. Those that ask for decisions or read a cluster are in clients/cli,
// which may import neither, and gets its engine from this package as a cli.Backend.
package command

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	_ "time/tzdata" // Rules name time zones, and the image has no files for them.

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/internal/text/plaintext"
	"github.com/gavel-policy/gavel/rules"
)

// exitNotJudged is the exit code of anything that is neither success nor a verdict.
const exitNotJudged = 2

// Main runs the command line with the given rule modules, and exits.
func Main(modules ...rules.Module) {
	os.Exit(execute(newRoot(modules)))
}

// Run is Main for a caller that goes on afterwards, such as a test. It returns the exit code.
// The arguments do not include the program's name.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer, modules ...rules.Module) int {
	root := newRoot(modules)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return execute(root)
}

func newRoot(modules []rules.Module) *cobra.Command {
	root := &cobra.Command{
		Use:           "gavel",
		Short:         "Policy decisions for Kubernetes admission",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(serveCommand(modules), adapterCommand(modules), devCommand(modules), versionCommand())
	root.AddCommand(cliCommands(modules)...)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		// Left without a job of its own, it would answer an unknown shell with its help and exit code 0.
		completion.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	}
	return root
}

type exitCoder interface {
	error
	ExitCode() int
}

func execute(root *cobra.Command) int {
	err := root.Execute()
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		// Cobra indents its suggestions with a tab.
		root.PrintErrln(plaintext.Line(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
	if coded, found := errors.AsType[exitCoder](err); found {
		return coded.ExitCode()
	}
	return exitNotJudged
}
