package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// ExpiryNotice is how long before its end an exception starts to warn.
const ExpiryNotice = 14 * 24 * time.Hour

// matchedExceptions holds the exceptions of one entry that apply to the request.
type matchedExceptions struct {
	exceptions []*Exception
	undecided  []undecidedException
	steps      []*gavelv1.ExceptionStep
}

// undecidedException is an exception that might apply, but for a fact that another try could have.
type undecidedException struct {
	exception *Exception
	cause     *factError
}

func (u undecidedException) finding(entry *Entry) *gavelv1.Finding {
	return entry.factFinding(fmt.Errorf("exception %q could not be matched: %w", u.exception.Name, u.cause))
}

func (r *run) exceptionsFor(ctx context.Context, entry *Entry) (excusing matchedExceptions) {
	for _, exception := range entry.exceptions {
		why, err := r.exceptionMismatch(ctx, exception)
		if err != nil {
			why = "could not be matched: " + validText(err.Error())
		}
		if why == "" {
			excusing.exceptions = append(excusing.exceptions, exception)
		}
		if cause, lacksFact := errors.AsType[*factError](err); lacksFact && cause.transient() {
			excusing.undecided = append(excusing.undecided, undecidedException{exception, cause})
		}
		if r.request.Explain {
			excusing.steps = append(excusing.steps, &gavelv1.ExceptionStep{Name: exception.Name, Applies: why == "", Detail: why})
		}
	}
	return excusing
}

// exceptionMismatch says why an exception does not apply, or "" if it does. One that cannot be matched excuses nothing.
func (r *run) exceptionMismatch(ctx context.Context, exception *Exception) (string, error) {
	if !exception.Expires.IsZero() && !r.request.Now.Before(exception.Expires) {
		return "expired at " + exception.Expires.UTC().Format(time.RFC3339), nil
	}
	// Kubernetes lets such objects past any namespace selector. That widens a rule, which is safe,
	// but would make an exception for one namespace's RoleBindings cover every ClusterRoleBinding.
	if exception.Filter.Matcher.NamespaceSelector != nil && r.request.Namespace == "" && !r.request.IsNamespace() {
		return "it has a namespaceSelector, and the object is in no namespace", nil
	}
	why, err := exception.Filter.mismatch(ctx, r.request)
	if factErr := r.facts.takeErr(); factErr != nil {
		return "", factErr
	}
	return why, err
}

func (e *Exception) covers(code string) bool {
	return len(e.Codes) == 0 || slices.Contains(e.Codes, code)
}

// longestFor returns, of the exceptions that cover the code, the one that lasts longest.
func (m matchedExceptions) longestFor(code string) *Exception {
	var longest *Exception
	for _, exception := range m.exceptions {
		if !exception.covers(code) {
			continue
		}
		if longest == nil || !longest.Expires.IsZero() && (exception.Expires.IsZero() || exception.Expires.After(longest.Expires)) {
			longest = exception
		}
	}
	return longest
}

// excuse takes the actions off the findings that an exception covers, and warns of those that end soon.
func (m matchedExceptions) excuse(entry *Entry, findings []*gavelv1.Finding, now time.Time) []*gavelv1.Finding {
	var ending []*Exception
	for _, finding := range findings {
		exception := m.longestFor(finding.GetCode())
		if exception == nil || finding.GetExcuse() != gavelv1.Excuse_EXCUSE_UNSPECIFIED && !finding.GetUnknown() {
			continue
		}
		// A missing fact cannot change the verdict of a rule that is excused whatever it says.
		finding.Actions, finding.Unknown = nil, false
		finding.Excuse, finding.Exception = gavelv1.Excuse_EXCUSE_EXCEPTION, exception.Name
		if !exception.Expires.IsZero() && exception.Expires.Sub(now) <= ExpiryNotice && !slices.Contains(ending, exception) {
			ending = append(ending, exception)
		}
	}
	for _, exception := range ending {
		message := fmt.Sprintf("exception %q expires at %s", exception.Name, exception.Expires.UTC().Format(time.RFC3339))
		if exception.Owner != "" {
			message += "; its owner is " + exception.Owner
		}
		notice := rules.Finding{Code: codeExceptionExpiring, Message: message}
		findings = append(findings, entry.finding(notice, []gavelv1.Action{gavelv1.Action_ACTION_WARN}))
	}
	return findings
}

// markUndecided keeps a finding that an unmatched exception might excuse from passing for a final answer.
// It adds a finding that names what is missing.
func (r *run) markUndecided(entry *Entry, undecided []undecidedException, findings []*gavelv1.Finding) []*gavelv1.Finding {
	var notes []*gavelv1.Finding
	for _, u := range undecided {
		note, matters := u.finding(entry), false
		for _, finding := range findings {
			if !denies(finding) || !u.exception.covers(finding.GetCode()) {
				continue
			}
			matters = true
			if note.GetUnknown() {
				r.undecided = append(r.undecided, finding)
			} else {
				finding.Reason = string(metav1.StatusReasonTooManyRequests)
			}
		}
		if matters {
			notes = append(notes, note)
		}
	}
	return append(findings, notes...)
}

// waivesLimits reports whether the ledger must not refuse what the exceptions let through.
func (m matchedExceptions) waivesLimits(findings []*gavelv1.Finding) bool {
	return slices.ContainsFunc(m.exceptions, func(exception *Exception) bool { return len(exception.Codes) == 0 }) ||
		slices.ContainsFunc(findings, func(finding *gavelv1.Finding) bool { return finding.GetException() != "" })
}
