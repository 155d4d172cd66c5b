package podsecurity

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

// controls are Kubernetes' own checks, baseline first and then by id. They are run from here
// because the library's Evaluator does not say which check gave a result.
type controls []policy.Check

func newControls() controls {
	return slices.SortedFunc(slices.Values(policy.DefaultChecks()), func(a, b policy.Check) int {
		return cmp.Or(api.CompareLevels(a.Level, b.Level), cmp.Compare(a.ID, b.ID))
	})
}

// violation is one control that a pod breaks.
type violation struct {
	id string
	policy.CheckResult
}

func (v violation) String() string {
	if v.ForbiddenDetail == "" {
		return v.ForbiddenReason
	}
	return v.ForbiddenReason + " (" + v.ForbiddenDetail + ")"
}

func (c controls) brokenBy(pod *corev1.PodTemplateSpec, standard api.LevelVersion) (broken []violation) {
	var superseded []policy.CheckID
	for _, control := range c {
		if check, applies := inForce(control, standard); applies {
			superseded = append(superseded, check.OverrideCheckIDs...)
		}
	}
	for _, control := range c {
		if check, applies := inForce(control, standard); applies && !slices.Contains(superseded, control.ID) {
			if result := check.CheckPod(&pod.ObjectMeta, &pod.Spec); !result.Allowed {
				broken = append(broken, violation{string(control.ID), result})
			}
		}
	}
	return broken
}

// inForce returns the form that a control has in a standard, if it is part of it.
func inForce(control policy.Check, standard api.LevelVersion) (policy.VersionedCheck, bool) {
	if api.CompareLevels(control.Level, standard.Level) <= 0 {
		for _, check := range slices.Backward(control.Versions) {
			if !standard.Older(check.MinimumVersion) {
				return check, true
			}
		}
	}
	return policy.VersionedCheck{}, false
}
