package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

var autogenKinds = workload.Kinds{workload.DaemonSet, workload.Deployment, workload.ReplicaSet, workload.StatefulSet, workload.Job, workload.CronJob}

// controllers are those to which a policy extends. It must be about all Pods, and nothing else.
func (s *spec) controllers() workload.Kinds {
	match := &s.MatchConstraints
	if selector := match.ObjectSelector; len(match.ResourceRules) != 1 || len(match.ExcludeResourceRules) > 0 ||
		selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
		return nil
	}
	rule, pod := match.ResourceRules[0], workload.Pod
	if !slices.Equal(rule.APIGroups, []string{pod.Group}) || !slices.Equal(rule.APIVersions, []string{pod.Version}) ||
		!slices.Equal(rule.Resources, []string{pod.Resource}) || len(rule.ResourceNames) > 0 {
		return nil
	}
	named := s.Autogen.PodControllers.Controllers
	return slices.DeleteFunc(slices.Clone(autogenKinds), func(kind workload.Kind) bool { return named != nil && !slices.Contains(named, kind.Resource) })
}

// unknownControllers warns of the names that Kyverno ignores. The older kinds took Deployment for deployments.
func (s *spec) unknownControllers() (warnings field.ErrorList) {
	var known []string
	for _, kind := range autogenKinds {
		known = append(known, kind.Resource)
	}
	for i, name := range s.Autogen.PodControllers.Controllers {
		if !slices.Contains(known, name) {
			warnings = append(warnings, strictjson.Mistake(specPath.Child("autogen", "podControllers", "controllers").Index(i),
				fmt.Sprintf("has no effect: %q is none of %s", name, strings.Join(known, ", "))))
		}
	}
	return warnings
}

// withControllers adds their resource rules after that of Pods.
func withControllers(match registrationv1.MatchResources, controllers workload.Kinds) registrationv1.MatchResources {
	match.ResourceRules = slices.Clone(match.ResourceRules)
	for _, kind := range controllers {
		if last := &match.ResourceRules[len(match.ResourceRules)-1]; last.APIGroups[0] == kind.Group {
			last.Resources = append(last.Resources, kind.Resource)
			continue
		}
		added := match.ResourceRules[0]
		added.Rule = registrationv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{kind.Version}, Resources: []string{kind.Resource}}
		match.ResourceRules = append(match.ResourceRules, added)
	}
	return match
}

var podPart = regexp.MustCompile(`(object|oldObject)\.(spec|metadata)(\.namespace\b)?`)

// forTemplate is a ValidatingPolicy for controllers. Kyverno replaces text, in messages and strings too.
func (s spec) forTemplate(template []string) *spec {
	rewrite := func(texts ...*string) {
		for _, text := range texts {
			*text = podPart.ReplaceAllStringFunc(*text, func(found string) string {
				if strings.HasSuffix(found, ".namespace") {
					return found
				}
				return strings.Replace(found, ".", "."+strings.Join(template, ".")+".", 1)
			})
		}
	}
	s.MatchConditions, s.Variables = slices.Clone(s.MatchConditions), slices.Clone(s.Variables)
	s.Validations, s.AuditAnnotations = slices.Clone(s.Validations), slices.Clone(s.AuditAnnotations)
	for i := range s.MatchConditions {
		rewrite(&s.MatchConditions[i].Expression)
	}
	for i := range s.Variables {
		rewrite(&s.Variables[i].Expression)
	}
	for i := range s.Validations {
		rewrite(&s.Validations[i].Expression, &s.Validations[i].Message, &s.Validations[i].MessageExpression)
	}
	for i := range s.AuditAnnotations {
		rewrite(&s.AuditAnnotations[i].ValueExpression)
	}
	return &s
}
