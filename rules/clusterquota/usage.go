package clusterquota

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/rules"
)

// consumer is an object as quotas see it.
type consumer struct {
	usage corev1.ResourceList
	// Scopes look at these two. At most one is set.
	pod    *corev1.Pod
	volume *corev1.PersistentVolumeClaim
}

// reading says how to read an object.
type reading struct {
	// withStatus is false for a create, whose status the API server discards.
	withStatus bool
	// now is zero in a decision, which must come out the same when replayed.
	now time.Time
}

func consumerOf(of schema.GroupResource, object *rules.Object, how reading) (c consumer, err error) {
	c.usage = corev1.ResourceList{corev1.ResourceName(quotaapi.CountPrefix + of.String()): number(1)}
	switch of {
	case quotaapi.Pods:
		if c.pod, err = rules.As[corev1.Pod](object); err == nil {
			if !how.withStatus {
				c.pod = &corev1.Pod{Spec: c.pod.Spec}
			}
			addPod(c.usage, c.pod, how.now)
		}
	case quotaapi.VolumeClaims:
		if c.volume, err = rules.As[corev1.PersistentVolumeClaim](object); err == nil {
			if !how.withStatus {
				c.volume = &corev1.PersistentVolumeClaim{ObjectMeta: c.volume.ObjectMeta, Spec: c.volume.Spec}
			}
			addVolumeClaim(c.usage, c.volume)
		}
	case quotaapi.Services:
		err = addService(c.usage, object)
	case quotaapi.DeviceClaims:
		err = addDeviceClaim(c.usage, object)
	default:
		if user, known := quotaapi.ResourceOf(corev1.ResourceName(of.Resource)); known && user == of {
			c.usage[corev1.ResourceName(of.Resource)] = number(1)
		}
	}
	return c, err
}

func number(value int64) resource.Quantity { return *resource.NewQuantity(value, resource.DecimalSI) }

func addService(usage corev1.ResourceList, object *rules.Object) error {
	service, err := rules.As[corev1.Service](object)
	if err != nil {
		return err
	}
	spec := service.Spec
	usage[corev1.ResourceServices] = number(1)
	balanced := spec.Type == corev1.ServiceTypeLoadBalancer
	if balanced {
		usage[corev1.ResourceServicesLoadBalancers] = number(1)
	} else if spec.Type != corev1.ServiceTypeNodePort {
		return nil
	}
	allocatesAll := !balanced || spec.AllocateLoadBalancerNodePorts == nil || *spec.AllocateLoadBalancerNodePorts
	var nodePorts int64
	for _, port := range spec.Ports {
		if allocatesAll || port.NodePort != 0 {
			nodePorts++
		}
	}
	usage[corev1.ResourceServicesNodePorts] = number(nodePorts)
	return nil
}

func addVolumeClaim(usage corev1.ResourceList, claim *corev1.PersistentVolumeClaim) {
	storage := claim.Spec.Resources.Requests.Storage().DeepCopy()
	if allocated, isSet := claim.Status.AllocatedResources[corev1.ResourceStorage]; isSet && allocated.Cmp(storage) > 0 {
		storage = allocated.DeepCopy()
	}
	storage.RoundUp(0)
	class, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]
	if !annotated && claim.Spec.StorageClassName != nil {
		class = *claim.Spec.StorageClassName
	}
	for name, amount := range (corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: number(1), corev1.ResourceRequestsStorage: storage}) {
		usage[name] = amount
		if class != "" {
			usage[corev1.ResourceName(class+quotaapi.StorageClassInfix)+name] = amount
		}
	}
}
