package compat

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
)

const requires = " requires "

// Commands is the surface of a command line, hidden and deprecated parts included. Its record has a
// line for each command, flag and shorthand. An alias counts as a command, and an inherited flag as
// the command's own, since users cannot tell them apart.
func Commands(root *cobra.Command) Surface {
	root.InitDefaultVersionFlag()
	lines := sets.New[string]()
	describeCommand(lines, root.Name(), root)
	return Surface{
		Record: []byte(strings.Join(sets.List(lines), "\n") + "\n"),
		Breaks: func(record []byte) (breaks []string, _ error) {
			promised := sets.New(strings.FieldsFunc(string(record), func(r rune) bool { return r == '\n' || r == '\r' })...)
			for _, line := range sets.List(promised.Difference(lines)) {
				if !strings.Contains(line, requires+"--") {
					breaks = append(breaks, line+": removed or changed")
				}
			}
			for _, line := range sets.List(lines.Difference(promised)) {
				if path, _, required := strings.Cut(line, requires+"--"); required && promised.Has(path) {
					breaks = append(breaks, line+": it did not before")
				}
			}
			return breaks, nil
		},
	}
}

func describeCommand(lines sets.Set[string], path string, command *cobra.Command) {
	lines.Insert(path)
	describeFlag := func(flag *pflag.Flag) {
		line := fmt.Sprintf("%s --%s %s default=%q", path, flag.Name, flag.Value.Type(), flag.DefValue)
		if flag.NoOptDefVal != "" {
			line += fmt.Sprintf(" alone=%q", flag.NoOptDefVal)
		}
		lines.Insert(line)
		if flag.Shorthand != "" {
			lines.Insert(fmt.Sprintf("%s --%s shorthand -%s", path, flag.Name, flag.Shorthand))
		}
		if _, required := flag.Annotations[cobra.BashCompOneRequiredFlag]; required {
			lines.Insert(path + requires + "--" + flag.Name)
		}
	}
	command.LocalFlags().VisitAll(describeFlag)
	command.InheritedFlags().VisitAll(describeFlag)
	for _, child := range command.Commands() {
		for _, name := range append([]string{child.Name()}, child.Aliases...) {
			describeCommand(lines, path+" "+name, child)
		}
	}
}
