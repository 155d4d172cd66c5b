package cellint

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// Program is a policy's expressions, by when they run. Any of them may be nil.
type Program struct {
	Compiler   *celenv.Compiler
	Conditions celenv.Conditions
	// Always run once the conditions hold. OnObject run only if there is an object to change or to go through.
	Always, OnObject []*celenv.Expression
	// Lazy run when their name, such as "lookups.owner", is read. The variables need not be listed.
	Lazy map[string][]*celenv.Expression
}

// CheckOperations finds what reads an object that an operation does not have. It is quick.
func (p Program) CheckOperations() rules.OperationChecks {
	checks := rules.OperationChecks{}
	for _, operation := range []admissionv1.Operation{admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect} {
		if check := p.run(p.newEvaluator(operation)); check.Guarded || len(check.Failures) > 0 {
			checks[operation] = check
		}
	}
	return checks
}

// NameReadInDelete returns where the program reads request.name in a DELETE, or nil if it does not or
// reads the old object's name too.
func (p Program) NameReadInDelete() *field.Path {
	e := p.newEvaluator(admissionv1.Delete)
	if p.run(e); e.requestName == nil || e.readsOldName {
		return nil
	}
	return p.pathOf(e.requestName.expression)
}

func (p Program) newEvaluator(operation admissionv1.Operation) *evaluator {
	e := &evaluator{operation: operation, lookups: p.Lazy, variables: map[string]*celenv.Expression{}, evaluated: map[*celenv.Expression]value{}}
	for _, expression := range p.Compiler.Expressions {
		if expression.Name != "" {
			e.variables[expression.Name] = expression.Expression
		}
	}
	return e
}

func (p Program) run(e *evaluator) (check rules.OperationCheck) {
	// A false condition beats one that fails.
	mayBeFalse := false
	for _, condition := range p.Conditions {
		switch result := e.evaluate(condition.Expression); {
		case result.is(false):
			return rules.OperationCheck{Guarded: true, FalseCondition: p.pathOf(condition.Expression)}
		case result.failure != nil:
			check.Guarded, check.Failures = true, append(check.Failures, p.warning(e.operation, result.failure, "so this fails"))
		case result.mayGuard():
			mayBeFalse = true
		}
	}
	if mayBeFalse {
		return rules.OperationCheck{Guarded: true}
	}
	if check.Guarded {
		return check
	}
	running := p.Always
	if e.operation == admissionv1.Create || e.operation == admissionv1.Update {
		running = slices.Concat(p.Always, p.OnObject)
	}
	for _, expression := range running {
		if result := e.evaluate(expression); result.failure != nil {
			check.Failures = append(check.Failures, p.warning(e.operation, result.failure, "so this fails"))
		} else if result.is(false) && result.absence != nil {
			check.Failures = append(check.Failures, p.warning(e.operation, result.absence, "so the validation is never true"))
		}
	}
	return check
}

func (p Program) warning(operation admissionv1.Operation, at *read, consequence string) *field.Error {
	cause, remedy := fmt.Sprintf("%s is null in a %s", at.root, operation), "guard it with a test of request.operation"
	switch {
	case operation == admissionv1.Connect && at.root == objectName:
		cause = "object is only the options of a CONNECT, such as PodExecOptions"
	case operation == admissionv1.Delete:
		remedy = "read oldObject where object is null"
	}
	message := fmt.Sprintf("%s, which is matched, %s: leave %s out of the operations, or %s", cause, consequence, operation, remedy)
	location := at.expression.AST.NativeRep().SourceInfo().GetStartLocation(at.node)
	_, excerpt, _ := strings.Cut(messageAt(at.expression, location, ""), "\n")
	return strictjson.Mistake(p.pathOf(at.expression), strings.TrimSuffix(message+"\n"+excerpt, "\n"))
}

func (p Program) pathOf(expression *celenv.Expression) *field.Path {
	for _, located := range p.Compiler.Expressions {
		if located.Expression == expression {
			return located.Path
		}
	}
	return nil
}
