package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// write is a request that one entry has found something in, while the engine looks for excuses.
type write struct {
	run     *run
	entry   *Entry
	request *rules.Request
	// call is what gave the findings. It is run again on objects that the engine makes up.
	call ruleFunc
	// kind is that of a Pod or a workload, or else zero.
	kind workload.Kind
	// withExpired lets expired exceptions excuse too, to learn what they covered.
	withExpired bool

	violations []*violation
	// matched are the exceptions that match the request itself.
	matched []*Exception
	// mismatches says why each exception that does not apply does not.
	mismatches map[*Exception]string

	// These are worked out on first use.
	before     map[findingKey]bool
	owners     []owner
	reductions map[string]*reduction
}

// violation is one finding, and what excuses it.
type violation struct {
	rules.Finding
	// out is the finding as the decision has it.
	out *gavelv1.Finding
	// lacksFact marks the finding of a rule that could not run for want of a fact.
	lacksFact bool
	// candidates are the exceptions that cover it, of which those with images may cover only a part.
	candidates []*Exception
	// remainder is what the rule finds in its place without the containers that the candidates excuse.
	remainder *rules.Finding
	exception *Exception
	// undecided name the facts for want of which it may not have been excused.
	undecided []*gavelv1.Finding
	// ownerErr says why its owners could not excuse it.
	ownerErr error
}

// mayExcuse is false where looking for excuses would be wasted.
func (e *Entry) mayExcuse(request *rules.Request) bool {
	return len(e.exceptions) > 0 || e.AllowPods || e.AllowExisting && request.Operation == admissionv1.Update
}

func (r *run) newWrite(entry *Entry, request *rules.Request, call ruleFunc, outcome *evaluation) *write {
	w := &write{run: r, entry: entry, request: request, call: call, kind: entry.workloadOf(request), mismatches: map[*Exception]string{}}
	own := entry.ownFindings(outcome)
	for i, out := range entry.findings(outcome) {
		if i < len(own) {
			w.violations = append(w.violations, &violation{Finding: own[i], out: out})
		} else {
			w.violations = append(w.violations, &violation{Finding: rules.Finding{Code: out.GetCode(), Failed: true}, out: out, lacksFact: true})
		}
	}
	return w
}

// isOpen reports whether it still needs an excuse. A missing fact does, whatever the failure policy.
func (v *violation) isOpen() bool {
	return v.exception == nil && (v.out.GetExcuse() == gavelv1.Excuse_EXCUSE_UNSPECIFIED || v.out.GetUnknown())
}

func (v *violation) excuseAsExisting() {
	v.out.Actions, v.out.Unknown, v.out.Excuse = nil, false, gavelv1.Excuse_EXCUSE_EXISTING_VIOLATION
}

// open lists the violations of the object itself that still need an excuse.
func (w *write) open() []*violation {
	return slices.DeleteFunc(slices.Clone(w.violations), func(v *violation) bool { return !v.isOpen() || v.lacksFact })
}

// applyExceptions finds the exception that excuses each violation: one that matches the request, the
// pods of its template, or an owner.
func (w *write) applyExceptions(ctx context.Context) {
	var throughPods []*Exception
	for _, exception := range w.entry.exceptions {
		if !w.isInForce(exception) {
			w.mismatches[exception] = "expired at " + exception.Expires.UTC().Format(time.RFC3339)
			continue
		}
		why, err := w.exceptionMismatch(ctx, exception, &exception.Filter, w.request)
		selectsPods := false
		if why != "" && err == nil {
			selectsPods, err = w.selectsPodsOf(ctx, exception, &exception.Filter, w.kind, w.request.Object)
		}
		switch {
		case err != nil:
			w.mismatches[exception] = "could not be matched: " + validText(err.Error())
			w.markUndecided(w.violations, exception, fmt.Errorf("exception %q could not be matched: %w", exception.Name, err))
		case why == "":
			w.matched = append(w.matched, exception)
		case selectsPods:
			throughPods = append(throughPods, exception)
		default:
			w.mismatches[exception] = why
		}
	}
	for _, v := range w.violations {
		w.choose(ctx, v, w.matched)
	}
	if len(throughPods) > 0 {
		for _, v := range w.aboutTemplate(ctx, w.open()) {
			w.choose(ctx, v, throughPods)
		}
	}
	w.inheritExceptions(ctx)
}

func (w *write) isInForce(exception *Exception) bool {
	return w.withExpired || exception.Expires.IsZero() || w.request.Now.Before(exception.Expires)
}

// choose adds to a violation's candidates, and takes the one that excuses it for longest.
func (w *write) choose(ctx context.Context, v *violation, exceptions []*Exception) {
	if !v.isOpen() && v.exception == nil {
		return
	}
	for _, exception := range exceptions {
		if exception.covers(v.Code) && !slices.Contains(v.candidates, exception) {
			v.candidates = append(v.candidates, exception)
		}
	}
	slices.SortStableFunc(v.candidates, longestFirst)
	if whole := slices.IndexFunc(v.candidates, func(exception *Exception) bool { return exception.Images == nil }); whole >= 0 {
		v.exception = v.candidates[whole]
	} else if len(v.candidates) > 0 && !v.lacksFact && v.Code != codeWouldMutate {
		v.exception = w.excusingImages(ctx, v)
	}
}

// markUndecided notes a fact that another try could have, on the violations that the exception could excuse.
// Without an exception, that is all of them.
func (w *write) markUndecided(violations []*violation, exception *Exception, err error) bool {
	cause, lacksFact := errors.AsType[*factError](err)
	if !lacksFact || !cause.transient() {
		return false
	}
	note := w.entry.factFinding(err)
	for _, v := range violations {
		known := slices.ContainsFunc(v.undecided, func(earlier *gavelv1.Finding) bool { return earlier.GetMessage() == note.GetMessage() })
		if !known && (exception == nil || exception.covers(v.Code)) {
			v.undecided = append(v.undecided, note)
		}
	}
	return true
}

// findings takes the actions off what is excused. It adds a warning for each exception that ends soon, and
// for each missing fact that keeps a denial from being final, a finding that names it.
func (w *write) findings() (findings []*gavelv1.Finding) {
	var ending []*Exception
	var notes []*gavelv1.Finding
	for _, v := range w.violations {
		findings = append(findings, v.out)
		if exception := v.exception; exception != nil {
			// A missing fact cannot change the verdict of a rule that is excused whatever it says.
			v.out.Actions, v.out.Unknown = nil, false
			v.out.Excuse, v.out.Exception = gavelv1.Excuse_EXCUSE_EXCEPTION, exception.Name
			if !exception.Expires.IsZero() && exception.Expires.Sub(w.request.Now) <= expiry.Notice && !slices.Contains(ending, exception) {
				ending = append(ending, exception)
			}
		}
		if !v.isOpen() {
			continue
		}
		if v.remainder != nil {
			v.out.Message = validText(v.remainder.Message)
		}
		if v.ownerErr != nil {
			v.out.Message += " (no owner excuses this: " + validText(v.ownerErr.Error()) + ")"
		}
		for _, note := range v.undecided {
			switch {
			case !severity.Denies(v.out):
				continue
			case note.GetUnknown():
				w.run.undecided = append(w.run.undecided, v.out)
			default:
				v.out.Reason = string(metav1.StatusReasonTooManyRequests)
			}
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	for _, exception := range ending {
		findings = append(findings, w.entry.finding(exception.expiryNotice(), []gavelv1.Action{gavelv1.Action_ACTION_WARN}))
	}
	return append(findings, notes...)
}

// waivesLimits reports whether the ledger must not refuse what the exceptions let through.
func (w *write) waivesLimits() bool {
	return slices.ContainsFunc(w.matched, func(exception *Exception) bool { return len(exception.Codes) == 0 && exception.Images == nil }) ||
		slices.ContainsFunc(w.violations, func(v *violation) bool { return v.exception != nil })
}

func (w *write) exceptionSteps() (steps []*gavelv1.ExceptionStep) {
	for _, exception := range w.entry.exceptions {
		why := w.mismatches[exception]
		steps = append(steps, &gavelv1.ExceptionStep{Name: exception.Name, Applies: why == "", Detail: why})
	}
	return steps
}
