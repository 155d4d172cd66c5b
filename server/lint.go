package server

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gavel-policy/gavel/internal/text/plaintext"
	"github.com/gavel-policy/gavel/server/internal/policyset"
)

// Problem is a mistake in the policy files.
type Problem struct {
	// File is empty for a problem of the set as a whole.
	File    string
	Line    int
	Field   string
	Message string
	// Warning says that the set loads all the same.
	Warning bool
}

// String gives "file:line: message". Later lines of a message, which point into an expression, are indented.
func (p Problem) String() string {
	lines := strings.Split(p.Message, "\n")
	for i, line := range lines {
		lines[i] = plaintext.Line(line)
	}
	message := strings.Join(lines, "\n  ")
	switch {
	case p.File == "":
		return message
	case p.Line == 0:
		return fmt.Sprintf("%s: %s", plaintext.Line(p.File), message)
	default:
		return fmt.Sprintf("%s:%d: %s", plaintext.Line(p.File), p.Line, message)
	}
}

// Lint returns every mistake that New would refuse, and warnings of what is probably not meant.
func Lint(options Options, now time.Time) []Problem {
	var problems []Problem
	for _, problem := range policyset.Lint(options.loading(), now) {
		problems = append(problems, Problem(problem))
	}
	return problems
}

func loadError(problems []policyset.Problem) error {
	errs := make([]error, len(problems))
	for i, problem := range problems {
		errs[i] = errors.New(Problem(problem).String())
	}
	return errors.Join(errs...)
}
