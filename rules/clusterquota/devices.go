package clusterquota

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/rules"
)

// deviceClaim is a ResourceClaim in any version.
type deviceClaim struct {
	Spec struct {
		Devices struct {
			Requests []struct {
				// Before v1beta2, the fields of Exactly stand in the request itself.
				devices        `json:",inline"`
				Exactly        devices   `json:"exactly"`
				FirstAvailable []devices `json:"firstAvailable"`
			} `json:"requests"`
		} `json:"devices"`
	} `json:"spec"`
}

type devices struct {
	Class string                          `json:"deviceClassName"`
	Mode  resourcev1.DeviceAllocationMode `json:"allocationMode"`
	Count int64                           `json:"count"`
}

func (d devices) usage() corev1.ResourceList {
	if d.Class == "" {
		return nil
	}
	count := cmp.Or(d.Count, 1)
	if d.Mode == resourcev1.DeviceAllocationModeAll {
		count = resourcev1.AllocationResultsMaxSize
	}
	return corev1.ResourceList{corev1.ResourceName(d.Class + corev1.ResourceClaimsPerClass): number(count)}
}

func addDeviceClaim(usage corev1.ResourceList, object *rules.Object) error {
	claim, err := rules.As[deviceClaim](object)
	if err != nil {
		return err
	}
	for _, request := range claim.Spec.Devices.Requests {
		// Only one alternative is allocated, but which is not known yet.
		worst := quotamath.Max(request.usage(), request.Exactly.usage())
		for _, alternative := range request.FirstAvailable {
			worst = quotamath.Max(worst, alternative.usage())
		}
		quotaapi.AddTo(usage, worst)
	}
	return nil
}
