package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// rereadingPolicies lets a command read its -p paths more than once. A pipe, as in -p <(kubectl get ...),
// would be empty the second time, so the command gets a private copy that lasts while it runs.
func rereadingPolicies(command *cobra.Command) *cobra.Command {
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		flag := command.Flag("policies").Value.(pflag.SliceValue)
		paths := flag.GetSlice()
		for i, path := range paths {
			if info, err := os.Stat(path); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
				continue
			}
			saved, err := os.CreateTemp("", "gavel-piped-policies-")
			if err == nil {
				defer func() { _ = os.Remove(saved.Name()) }()
				paths[i], err = saved.Name(), errors.Join(copyFile(saved, path), saved.Close())
			}
			if err != nil {
				return fmt.Errorf("keeping a copy of %s: %w", path, err)
			}
		}
		if err := flag.Replace(paths); err != nil {
			return err
		}
		return run(command, args)
	}
	return command
}

func copyFile(to io.Writer, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, from.Close())
}
