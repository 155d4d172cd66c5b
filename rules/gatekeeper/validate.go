package gatekeeper

import (
	"context"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
)

const (
	codeViolation = "Forbidden"
	// codeError marks a program that could not run, which Gatekeeper counts as a violation.
	codeError = "Error"
)

// evaluator is a template's program with one Constraint's parameters.
type evaluator interface {
	Evaluate(ctx context.Context, request *rules.Request, namespace *rules.Object) ([]rules.Finding, error)
}

// validator is one binding of a Constraint.
type validator struct {
	*constraint
	// override is the action of the ExpansionTemplates whose children it judges. With none, it judges the request too.
	override string
	expands  bool
}

func (v validator) validate(ctx context.Context, request *rules.Request) (result rules.Result, err error) {
	process := match.Webhook
	if v.point == auditPoint {
		process, request = match.Audit, asStored(request)
	}
	if result.Skipped = v.exclusions.Mismatch(process, request); result.Skipped != "" {
		return result, nil
	}
	result.Skipped = "no ExpansionTemplate with this action has a child that matches"
	if v.override == "" {
		if result, err = v.review(ctx, request, match.Original); err != nil {
			return result, err
		}
	}
	if !v.expands {
		return result, nil
	}
	children, err := v.expansions.Children(ctx, request)
	if err != nil {
		return rules.Result{Findings: result.Findings}, err
	}
	for _, child := range children {
		if child.Action != v.override {
			continue
		}
		implied, err := v.review(ctx, child.Request, match.Generated)
		if err != nil {
			return rules.Result{Findings: result.Findings}, err
		}
		if implied.Skipped == "" {
			result.Skipped = ""
		}
		for _, finding := range implied.Findings {
			finding.Message = child.Prefix + finding.Message
			result.Findings = append(result.Findings, finding)
		}
	}
	return result, nil
}

// review judges one object.
func (c *constraint) review(ctx context.Context, request *rules.Request, source match.Source) (rules.Result, error) {
	why, err := c.matcher.Mismatch(request, source)
	if err != nil {
		return rules.Result{Findings: []rules.Finding{{Code: codeError, Message: "unable to match constraints: " + err.Error(), Failed: true}}}, nil
	}
	if why != "" {
		return rules.Result{Skipped: why}, nil
	}
	var namespace *rules.Object
	if c.program.ReadsNamespace() && c.point != suitePoint {
		if namespace, err = request.NamespaceObject(); err != nil {
			return rules.Result{}, err
		}
	}
	findings, err := c.Evaluate(ctx, request, namespace)
	if err != nil {
		return rules.Result{}, err
	}
	for i := range findings {
		if findings[i].Code = codeViolation; findings[i].Failed {
			findings[i].Code = codeError
		}
	}
	slices.SortStableFunc(findings, func(a, b rules.Finding) int { return strings.Compare(a.Message, b.Message) })
	return rules.Result{Findings: findings}, nil
}

type storedKey struct{}

// asStored gives the review that Gatekeeper's audit makes of an object: nobody writes it, in no operation.
func asStored(request *rules.Request) *rules.Request {
	return rules.Memo(request, storedKey{}, func() *rules.Request {
		stored := request.WithObject(request.Object)
		stored.UID, stored.Operation, stored.User, stored.Requested, stored.Options = "", "", authenticationv1.UserInfo{}, rules.Target{}, nil
		return stored
	})
}
