package workload

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// bindToNode pins a DaemonSet's pod to its Node.
func bindToNode(pod *unstructured.Unstructured, spec fields, daemonSet *unstructured.Unstructured, instance Instance) {
	addLabels(pod, labels.Set{
		appsv1.DefaultDaemonSetUniqueLabelKey: instance.Hash,
		"pod-template-generation":             cmp.Or(daemonSet.GetAnnotations()[appsv1.DeprecatedTemplateGeneration], "1"),
	})
	tolerateNodeTrouble(spec)
	byName := fields{"key": metav1.ObjectNameField, "operator": string(corev1.NodeSelectorOpIn), "values": []any{cmp.Or(instance.Node, madeUpNode)}}
	set(spec, []any{fields{"matchFields": []any{byName}}}, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
}

func tolerateNodeTrouble(spec fields) {
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			found := false
			for _, own := range items(spec, "tolerations") {
				if own["key"] == key && own["effect"] == string(effect) && own["operator"] == string(corev1.TolerationOpExists) {
					delete(own, "tolerationSeconds")
					found = true
				}
			}
			if !found {
				add(spec, "tolerations", toleration(key, effect))
			}
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if isTrue(spec, "hostNetwork") {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
}

// NodesOf names the Nodes that get a pod of a DaemonSet: those that it selects, and whose taints it tolerates.
func NodesOf(daemonSet *unstructured.Unstructured, nodes []*corev1.Node) (names []string, err error) {
	spec, _, _ := unstructured.NestedMap(daemonSet.Object, "spec", "template", "spec")
	if spec == nil {
		return nil, nil
	}
	tolerateNodeTrouble(spec)
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod.Spec); err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pod.Spec.Tolerations, func(own corev1.Toleration) bool {
			return own.ToleratesTaint(klog.Background(), &taint, true)
		})
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&pod)
	for _, node := range nodes {
		// The controller too takes a term that does not parse for one that does not match.
		if selected, _ := affinity.Match(node); selected && cmp.Or(pod.Spec.NodeName, node.Name) == node.Name && !slices.ContainsFunc(node.Spec.Taints, repels) {
			names = append(names, node.Name)
		}
	}
	return names, nil
}
