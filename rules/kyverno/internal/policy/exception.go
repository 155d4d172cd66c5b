package policy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/timestamp"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const priorityLabel = "polex." + Domain + "/priority"

var policyRefsPath = specPath.Child("policyRefs")

type exceptionSpec struct {
	PolicyRefs      []policyRef                     `json:"policyRefs"`
	MatchConditions []registrationv1.MatchCondition `json:"matchConditions"`
	Images          []string                        `json:"images"`
	AllowedValues   []string                        `json:"allowedValues"`
	ExpiresAt       string                          `json:"expiresAt"`
	ReportResult    *Result                         `json:"reportResult"`
	EvaluationMode  string                          `json:"evaluationMode"`
	Properties      json.RawMessage                 `json:"properties"`
}

type policyRef struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

type exception struct {
	*exceptionSpec
	// program is nil if the exception has a mistake.
	*program
	source   *rules.Object
	document int
	priority int
	// expires is zero for one that never does.
	expires time.Time
}

// allowances is the value of exceptions in CEL.
type allowances struct {
	Images []string `json:"allowedImages"`
	Values []string `json:"allowedValues"`
}

// noAllowances always parses.
var noAllowances, _ = celenv.Encode(allowances{[]string{}, []string{}})

// Excuses reports whether a PolicyException names a policy. A reference has no namespace.
func Excuses(exception, policy *rules.Object) bool {
	for _, reference := range exception.Get("spec", "policyRefs").Items() {
		if reference.Get("name").Text() == policy.Name() && reference.Get("kind").Text() == policy.Text("kind") {
			return true
		}
	}
	return false
}

func (l *loader) loadException(i int, document *rules.Object) *exception {
	s, ok := decode[exceptionSpec](l, i, document)
	e := &exception{exceptionSpec: s, source: document, document: i}
	if !ok {
		return e
	}
	e.priority, _ = strconv.Atoi(document.Text("metadata", "labels", priorityLabel)) // Anything else is 0.
	compiled, errs := l.compileProgram(&spec{MatchConditions: s.MatchConditions}, "")
	errs = slices.Concat(errs, checkMode(s.EvaluationMode, specPath.Child("evaluationMode")),
		choice.CheckIfSet(specPath.Child("reportResult"), s.ReportResult, Skip, Pass))
	if len(s.PolicyRefs) == 0 {
		errs = append(errs, field.Required(policyRefsPath, "name the policies to excuse"))
	}
	if s.ExpiresAt != "" {
		if e.expires, ok = timestamp.Parse(s.ExpiresAt); !ok || e.expires.IsZero() {
			errs = append(errs, field.Invalid(specPath.Child("expiresAt"), s.ExpiresAt, "must be a time with its zone, such as 2027-03-01T00:00:00Z"))
		}
	}
	if l.note(i, errs, nil) {
		e.program = compiled
	}
	return e
}

// attach gives each policy its exceptions, in an order that does not depend on that of the documents.
func (l *loader) attach(exceptions []*exception) {
	slices.SortFunc(exceptions, func(a, b *exception) int { return strings.Compare(nameOf(a.source), nameOf(b.source)) })
	for _, e := range exceptions {
		if e.program == nil {
			continue
		}
		var excused []policyRef
		for _, p := range l.Policies {
			if Excuses(e.source, p.Source) {
				p.exceptions, p.Documents = append(p.exceptions, e), append(p.Documents, e.document)
				excused = append(excused, policyRef{p.Source.Name(), p.Source.Text("kind")})
			}
		}
		for i, reference := range e.PolicyRefs {
			// A cluster's Namespaced policies are compiled apart.
			if l.Namespace == "" && !strings.HasPrefix(reference.Kind, namespacedPrefix) && !slices.Contains(excused, reference) {
				l.note(e.document, nil, field.ErrorList{strictjson.Mistake(policyRefsPath.Index(i),
					fmt.Sprintf("excuses nothing: there is no policy of the kind %q with the name %q", reference.Kind, reference.Name))})
			}
		}
	}
}

// applyExceptions gives the outcome if one excuses the whole policy or fails, and otherwise what they allow.
func (e *evaluation) applyExceptions(request *rules.Request) (allowed *rules.Object, _ *Outcome) {
	var whole *exception
	lists := allowances{[]string{}, []string{}}
	for _, each := range e.exceptions {
		if !each.expires.IsZero() && request.Now.After(each.expires) {
			continue
		}
		e.begin(each.program, request, noAllowances)
		switch falseCondition, err := e.matchConditions(); {
		case err != nil && whole == nil && (e.Mutates || !e.ignoresFailure):
			return nil, e.failure(inConditions, fmt.Errorf("%s %s: %w", exceptionKind, nameOf(each.source), err))
		case err != nil || falseCondition != nil:
		case len(each.Images)+len(each.AllowedValues) > 0:
			lists.Images, lists.Values = append(lists.Images, each.Images...), append(lists.Values, each.AllowedValues...)
		case whole == nil || each.priority > whole.priority:
			whole = each
		}
	}
	switch {
	case whole != nil:
		outcome := &Outcome{Result: Skip, Skipped: "excused by the " + exceptionKind + " " + nameOf(whole.source)}
		if whole.ReportResult != nil {
			outcome.Result = *whole.ReportResult
		}
		return nil, outcome
	case len(lists.Images)+len(lists.Values) == 0:
		return noAllowances, nil
	}
	allowed, _ = celenv.Encode(lists) // Strings always encode.
	return allowed, nil
}
