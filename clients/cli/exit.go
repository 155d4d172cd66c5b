package cli

// exitStatus ends a command whose output has already told the outcome.
type exitStatus int

const (
	// errDenied is for a denial, a failed test or a difference.
	errDenied exitStatus = 1
	// errNotJudged is for input that got no verdict. It wins over errDenied.
	errNotJudged exitStatus = 2
)

func (exitStatus) Error() string   { return "" }
func (s exitStatus) ExitCode() int { return int(s) }

// outcome is the error with which a command that judges things ends.
func outcome(denied, notJudged bool) error {
	switch {
	case notJudged:
		return errNotJudged
	case denied:
		return errDenied
	default:
		return nil
	}
}
