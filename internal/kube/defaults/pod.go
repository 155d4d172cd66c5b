package defaults

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func defaultPodPart(part any) {
	switch p := part.(type) {
	case *corev1.Pod:
		defaultPod(&p.Spec)
	case *corev1.PodSpec:
		defaultPodSpec(p)
	case *corev1.Container:
		defaultContainer(p)
	case *corev1.EphemeralContainerCommon:
		defaultContainer((*corev1.Container)(p))
	case *corev1.ContainerPort:
		ifZero(&p.Protocol, corev1.ProtocolTCP)
	case *corev1.Probe:
		ifZero(&p.TimeoutSeconds, 1)
		ifZero(&p.PeriodSeconds, 10)
		ifZero(&p.SuccessThreshold, 1)
		ifZero(&p.FailureThreshold, 3)
	case *corev1.HTTPGetAction:
		ifZero(&p.Path, "/")
		ifZero(&p.Scheme, corev1.URISchemeHTTP)
	case *corev1.GRPCAction:
		ifNil(&p.Service, "")
	case *corev1.ObjectFieldSelector:
		ifZero(&p.APIVersion, "v1")
	case *corev1.FileKeySelector:
		ifNil(&p.Optional, false)
	case *corev1.ResourceList:
		for name, quantity := range *p {
			quantity.RoundUp(resource.Milli)
			(*p)[name] = quantity
		}
	}
}

func defaultPodSpec(spec *corev1.PodSpec) {
	ifZero(&spec.DNSPolicy, corev1.DNSClusterFirst)
	ifZero(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	ifZero(&spec.SchedulerName, corev1.DefaultSchedulerName)
	ifNil(&spec.SecurityContext, corev1.PodSecurityContext{})
	ifNil(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	ifZero(&spec.ServiceAccountName, spec.DeprecatedServiceAccount) // The API server keeps both names equal.
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
}

func defaultContainer(container *corev1.Container) {
	if container.ImagePullPolicy == "" {
		container.ImagePullPolicy = pullPolicy(container.Image)
	}
	ifZero(&container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	ifZero(&container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
}

// defaultPod holds what a Pod gets and a template does not.
func defaultPod(spec *corev1.PodSpec) {
	ifNil(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if seconds := spec.TerminationGracePeriodSeconds; seconds != nil && *seconds < 0 {
		*seconds = 1
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			container := &containers[i]
			fill(&container.Resources.Requests, container.Resources.Limits, anyResource)
			for j := range container.Ports {
				if port := &container.Ports[j]; spec.HostNetwork {
					ifZero(&port.HostPort, port.ContainerPort)
				}
			}
		}
	}
}

func anyResource(corev1.ResourceName) bool { return true }

// fill copies the wanted quantities that a list lacks.
func fill(list *corev1.ResourceList, from corev1.ResourceList, wanted func(corev1.ResourceName) bool) {
	for name, quantity := range from {
		if _, present := (*list)[name]; present || !wanted(name) {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = quantity.DeepCopy()
	}
}
