package gatekeeper

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// point is an enforcement point: what the Constraints of a policy set are loaded for.
type point string

const (
	admissionPoint point = "validation." + domain
	auditPoint     point = "audit." + domain
	suitePoint     point = "gator." + domain
)

var pointNames = []string{string(admissionPoint), string(auditPoint), string(suitePoint), "vap.k8s.io", resourcerule.Wildcard}

const scopedAction = "scoped"

var validationActions = map[string]registrationv1.ValidationAction{
	"deny": registrationv1.Deny, "warn": registrationv1.Warn, "dryrun": registrationv1.Audit,
}

// enforcement is the part of a Constraint's spec that says what a violation leads to.
type enforcement struct {
	EnforcementAction        string `json:"enforcementAction"`
	ScopedEnforcementActions []struct {
		Action            string `json:"action"`
		EnforcementPoints []struct {
			Name string `json:"name"`
		} `json:"enforcementPoints"`
	} `json:"scopedEnforcementActions"`
}

// actionsAt gives none for a Constraint that does not apply at the point.
func (e *enforcement) actionsAt(at point) (actions []registrationv1.ValidationAction, errs, warnings field.ErrorList) {
	names, path := slices.Sorted(maps.Keys(validationActions)), specPath.Child("scopedEnforcementActions")
	if action := cmp.Or(e.EnforcementAction, "deny"); action != scopedAction {
		if len(e.ScopedEnforcementActions) > 0 {
			warnings = append(warnings, strictjson.Mistake(path, `has no effect unless enforcementAction is "scoped"`))
		}
		return append(actions, validationActions[action]), choice.Check(specPath.Child("enforcementAction"), action, append(names, scopedAction)...), warnings
	}
	if len(e.ScopedEnforcementActions) == 0 {
		errs = append(errs, field.Required(path, `enforcementAction is "scoped"`))
	}
	for i, scoped := range e.ScopedEnforcementActions {
		errs = append(errs, choice.Check(path.Index(i).Child("action"), scoped.Action, names...)...)
		pointsPath := path.Index(i).Child("enforcementPoints")
		if len(scoped.EnforcementPoints) == 0 {
			errs = append(errs, field.Required(pointsPath, ""))
		}
		for j, named := range scoped.EnforcementPoints {
			if resourcerule.Matches(named.Name, string(at)) {
				actions = append(actions, validationActions[scoped.Action])
			}
			if !slices.Contains(pointNames, named.Name) {
				warnings = append(warnings, strictjson.Mistake(pointsPath.Index(j).Child("name"),
					fmt.Sprintf("has no effect: there is no enforcement point %q%s", named.Name, suggest.Hint(named.Name, pointNames))))
			}
		}
	}
	slices.Sort(actions)
	return slices.Compact(actions), errs, warnings
}
