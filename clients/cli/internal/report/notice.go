package report

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Notice is an error or a warning about the input, as opposed to a rule's finding.
type Notice struct {
	// File and Line are unset for a notice about a cluster, or about the run as a whole.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitzero"`
	Message string `json:"message"`
}

// NoticeOf keeps the place of an error that has one.
func NoticeOf(err error) Notice {
	if located, isLocated := errors.AsType[*manifest.Error](err); isLocated {
		return Notice{located.File, located.Line, located.Message}
	}
	return Notice{Message: err.Error()}
}

// PolicyWarnings are the likely mistakes in a policy set that loaded.
func PolicyWarnings(policies *gavelv1.DescribeResponse) (warnings []Notice) {
	if refused := policies.GetLoadError(); refused != "" {
		warnings = append(warnings, Notice{Message: "the server has kept an older policy set: " + refused})
	}
	for _, warning := range policies.GetWarnings() {
		// Later lines point into an expression, which lint shows.
		message, _, _ := strings.Cut(warning.GetMessage(), "\n")
		warnings = append(warnings, Notice{warning.GetFile(), int(warning.GetLine()), message})
	}
	return warnings
}

// Place is "file:line", or as much of that as is known.
func Place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}
