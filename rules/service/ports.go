package service

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/choice"
	"github.com/gavel-policy/gavel/rules/internal/native"
)

type portKey struct {
	Protocol corev1.Protocol `json:"protocol"`
	Number   int32           `json:"number"`
}

func checkPorts(spec *corev1.ServiceSpec) (errs field.ErrorList) {
	if len(spec.Ports) == 0 && !isHeadless(spec) && !isExternalName(spec) {
		return field.ErrorList{field.Required(specPath("ports"), "only a headless or ExternalName Service may have none")}
	}
	names, served, exposed := sets.New[string](), sets.New[portKey](), sets.New[portKey]()
	for i, port := range spec.Ports {
		path := specPath("ports").Index(i)
		errs = append(errs, checkPort(port, path)...)
		if port.Name != "" {
			errs = append(errs, native.Invalid(path.Child("name"), port.Name, validation.IsDNS1123Label(port.Name))...)
			errs = append(errs, checkUnique(names, port.Name, path.Child("name"))...)
		} else if len(spec.Ports) > 1 {
			errs = append(errs, field.Required(path.Child("name"), "each of several ports needs a name"))
		}
		errs = append(errs, checkUnique(served, portKey{port.Protocol, port.Port}, path)...)
		if port.NodePort == 0 {
			continue
		}
		errs = append(errs, checkUnique(exposed, portKey{port.Protocol, port.NodePort}, path.Child("nodePort"))...)
		if spec.Type == corev1.ServiceTypeClusterIP {
			errs = append(errs, field.Forbidden(path.Child("nodePort"), "may not be set when type is ClusterIP"))
		}
	}
	return errs
}

func checkPort(port corev1.ServicePort, path *field.Path) field.ErrorList {
	errs := checkPortNumber(path.Child("port"), port.Port)
	errs = append(errs, choice.Check(path.Child("protocol"), port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)...)
	if target := port.TargetPort; target.Type == intstr.String {
		errs = append(errs, native.Invalid(path.Child("targetPort"), target.StrVal, validation.IsValidPortName(target.StrVal))...)
	} else {
		errs = append(errs, checkPortNumber(path.Child("targetPort"), target.IntVal)...)
	}
	if name := port.AppProtocol; name != nil {
		errs = append(errs, native.Invalid(path.Child("appProtocol"), *name, content.IsLabelKey(*name))...)
	}
	return errs
}

func checkPortNumber(path *field.Path, number int32) field.ErrorList {
	return native.Invalid(path, number, validation.IsValidPortNum(int(number)))
}

func checkUnique[T comparable](seen sets.Set[T], value T, path *field.Path) field.ErrorList {
	if seen.Has(value) {
		return field.ErrorList{field.Duplicate(path, value)}
	}
	seen.Insert(value)
	return nil
}

// checkNodePorts finds what no cluster can allocate: a number that is no port, or one for which the
// Service competes with itself. A port that an update gives up is free only after that update.
func checkNodePorts(spec, old *corev1.ServiceSpec) (errs field.ErrorList) {
	if !usesNodePorts(spec) {
		return nil
	}
	for i, port := range spec.Ports {
		switch path := specPath("ports").Index(i).Child("nodePort"); {
		case port.NodePort == 0:
		case old != nil && port.NodePort == old.HealthCheckNodePort:
			errs = append(errs, field.Invalid(path, port.NodePort, "is still allocated as healthCheckNodePort"))
		default:
			errs = append(errs, checkPortNumber(path, port.NodePort)...)
		}
	}
	taken := nodePorts(spec)
	if old == nil {
		errs = append(errs, checkSharedNodePorts(spec.Ports)...)
	} else {
		taken = taken.Union(nodePorts(old))
	}
	if isHealthChecked(spec) && (old == nil || !isHealthChecked(old)) && taken.Has(spec.HealthCheckNodePort) {
		errs = append(errs, field.Invalid(specPath("healthCheckNodePort"), spec.HealthCheckNodePort, "is allocated as a nodePort of this Service"))
	}
	return errs
}

// checkSharedNodePorts follows the allocator of a CREATE: the first node port asked for under a
// port number serves all of that number's protocols, and any other can be asked for only once.
func checkSharedNodePorts(ports []corev1.ServicePort) (errs field.ErrorList) {
	first, taken, exposed := map[int32]int32{}, sets.New[int32](), sets.New[portKey]()
	for i, port := range ports {
		key := portKey{port.Protocol, port.NodePort}
		// checkPorts reports a repeat within one protocol.
		if taken.Has(port.NodePort) && first[port.Port] != port.NodePort && !exposed.Has(key) {
			errs = append(errs, field.Invalid(specPath("ports").Index(i).Child("nodePort"), port.NodePort,
				"is already allocated: a new Service can share a node port only between protocols of one port"))
		}
		if port.NodePort != 0 {
			taken.Insert(port.NodePort)
			exposed.Insert(key)
		}
		if first[port.Port] == 0 {
			first[port.Port] = port.NodePort
		}
	}
	return errs
}
