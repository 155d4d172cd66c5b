package report

import (
	"fmt"
	"strings"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Step tells what one rule did in one phase.
type Step struct {
	Rule    string `json:"rule"`
	Binding string `json:"binding,omitempty"`
	Phase   string `json:"phase"`
	Outcome string `json:"outcome"`
	Detail  string `json:"detail,omitempty"`
	// Child is the kind that the step is about, if that is one that a controller makes from the result's object.
	Child string `json:"child,omitempty"`
	// Read describes the facts that the rule asked for.
	Read       []string        `json:"read,omitempty"`
	Exceptions []ExceptionStep `json:"exceptions,omitempty"`
}

// ExceptionStep tells whether an Exception that names the rule covered the request.
type ExceptionStep struct {
	Name    string `json:"name"`
	Applies bool   `json:"applies"`
	Detail  string `json:"detail,omitempty"`
}

// StepsOf returns the steps of a decision that was asked to explain itself.
func StepsOf(decision *gavelv1.Decision) (steps []Step) {
	for _, taken := range decision.GetSteps() {
		steps = append(steps, stepOf(taken))
	}
	return steps
}

func stepOf(taken *gavelv1.Step) Step {
	step := Step{
		Rule: taken.GetRule(), Binding: taken.GetBinding(), Detail: taken.GetDetail(), Child: taken.GetChild(),
		Phase: word(taken.GetPhase(), "PHASE_"), Outcome: word(taken.GetOutcome(), "OUTCOME_"),
	}
	for _, query := range taken.GetRead() {
		step.Read = append(step.Read, DescribeQuery(query))
	}
	for _, exception := range taken.GetExceptions() {
		step.Exceptions = append(step.Exceptions, ExceptionStep{exception.GetName(), exception.GetApplies(), exception.GetDetail()})
	}
	return step
}

// DescribeQuery words a question about the cluster.
func DescribeQuery(query *gavelv1.Query) string {
	if kind := query.GetSchema(); kind != nil {
		return fmt.Sprintf("the schema of %s %s", kind.GetApiVersion(), kind.GetKind())
	}
	if access := query.GetAccess(); access != nil {
		return "access review " + access.GetJson()
	}
	objects := query.GetObjects()
	text := objects.GetKind().GetApiVersion() + " " + objects.GetKind().GetKind()
	switch filter := objects.GetFilter().(type) {
	case *gavelv1.ObjectQuery_Name:
		text += fmt.Sprintf(" %q", filter.Name)
	case *gavelv1.ObjectQuery_LabelSelector:
		text += " labelled " + filter.LabelSelector
	case *gavelv1.ObjectQuery_Having:
		text += fmt.Sprintf(" with %s at %s", strings.Join(filter.Having.GetValues(), " or "), filter.Having.GetPath())
	case *gavelv1.ObjectQuery_Selecting:
		text += " selecting namespace " + filter.Selecting.GetNamespace()
	}
	if objects.GetNamespace() != "" {
		text += " in " + objects.GetNamespace()
	}
	return text
}
