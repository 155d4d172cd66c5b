package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// ExpiryNotice is how long before its end an exception starts to warn.
const ExpiryNotice = 14 * 24 * time.Hour

// coverage holds the exceptions of one entry that apply to the request.
type coverage struct {
	exceptions []*Exception
	steps      []*gavelv1.ExceptionStep
}

func (r *run) exceptionsFor(ctx context.Context, entry *Entry) (covering coverage) {
	for _, exception := range entry.exceptions {
		why := r.whyNot(ctx, exception)
		if why == "" {
			covering.exceptions = append(covering.exceptions, exception)
		}
		if r.request.Explain {
			covering.steps = append(covering.steps, &gavelv1.ExceptionStep{Name: exception.Name, Applies: why == "", Detail: why})
		}
	}
	return covering
}

// whyNot says why an exception does not apply, or "" if it does. One that cannot be matched excuses nothing.
func (r *run) whyNot(ctx context.Context, exception *Exception) string {
	if !exception.Expires.IsZero() && !r.request.Now.Before(exception.Expires) {
		return "expired at " + exception.Expires.UTC().Format(time.RFC3339)
	}
	why, err := exception.Filter.mismatch(ctx, r.request)
	if trouble := r.facts.takeTrouble(); trouble != nil {
		err = trouble
	}
	if err != nil {
		return "could not be matched: " + validText(err.Error())
	}
	return why
}

// longestFor returns, of the exceptions that cover the code, the one that lasts longest.
func (c coverage) longestFor(code string) *Exception {
	var longest *Exception
	for _, exception := range c.exceptions {
		if len(exception.Codes) > 0 && !slices.Contains(exception.Codes, code) {
			continue
		}
		if longest == nil || !longest.Expires.IsZero() && (exception.Expires.IsZero() || exception.Expires.After(longest.Expires)) {
			longest = exception
		}
	}
	return longest
}

// excuse takes the actions off the findings that an exception covers, and warns of those that end soon.
func (c coverage) excuse(entry *Entry, findings []*gavelv1.Finding, now time.Time) []*gavelv1.Finding {
	var ending []*Exception
	for _, finding := range findings {
		exception := c.longestFor(finding.GetCode())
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

// lifts reports whether the ledger must not refuse what the exceptions let through.
func (c coverage) lifts(findings []*gavelv1.Finding) bool {
	return slices.ContainsFunc(c.exceptions, func(exception *Exception) bool { return len(exception.Codes) == 0 }) ||
		slices.ContainsFunc(findings, func(finding *gavelv1.Finding) bool { return finding.GetException() != "" })
}
