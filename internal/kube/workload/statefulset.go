package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
)

const claimProtection = "kubernetes.io/pvc-protection"

func ordinalName(statefulSet *unstructured.Unstructured, index int64) string {
	start, _ := number(statefulSet.Object, "spec", "ordinals", "start")
	return statefulSet.GetName() + "-" + strconv.FormatInt(start+index, 10)
}

// addIdentity gives a StatefulSet's pod its name, its place in DNS and its claims.
func addIdentity(pod *unstructured.Unstructured, spec fields, statefulSet *unstructured.Unstructured, instance Instance) {
	name := cmp.Or(instance.Name, ordinalName(statefulSet, instance.Index))
	pod.SetName(name)
	addLabels(pod, labels.Set{
		appsv1.StatefulSetPodNameLabel:        name,
		appsv1.PodIndexLabel:                  name[strings.LastIndex(name, "-")+1:],
		appsv1.ControllerRevisionHashLabelKey: statefulSet.GetName() + "-" + strings.TrimPrefix(instance.Hash, statefulSet.GetName()+"-"),
	})
	spec["hostname"], spec["subdomain"] = name, text(statefulSet.Object, "spec", "serviceName")

	// The controller puts the claims first, in no fixed order.
	own, claimed := items(spec, "volumes"), map[string]bool{}
	for i, template := range items(statefulSet.Object, "spec", "volumeClaimTemplates") {
		if i == 0 {
			delete(spec, "volumes")
		}
		claim := text(template, "metadata", "name")
		add(spec, "volumes", fields{"name": claim, "persistentVolumeClaim": fields{"claimName": claim + "-" + name}})
		claimed[claim] = true
	}
	for _, volume := range own {
		if len(claimed) > 0 && !claimed[text(volume, "name")] {
			add(spec, "volumes", volume)
		}
	}
}

// ClaimTemplates counts a StatefulSet's volumeClaimTemplates.
func ClaimTemplates(statefulSet *unstructured.Unstructured) int {
	return len(items(statefulSet.Object, "spec", "volumeClaimTemplates"))
}

// MakeClaim returns the PersistentVolumeClaim that a StatefulSet's controller would create from one of
// its ClaimTemplates, for the pod with an Instance.Index.
func MakeClaim(statefulSet *unstructured.Unstructured, template int, index int64) (*unstructured.Unstructured, error) {
	claim := (&unstructured.Unstructured{Object: items(statefulSet.Object, "spec", "volumeClaimTemplates")[template]}).DeepCopy()
	claim.SetAPIVersion("v1")
	claim.SetKind("PersistentVolumeClaim")
	claim.SetNamespace(statefulSet.GetNamespace())
	claim.SetName(claim.GetName() + "-" + ordinalName(statefulSet, index))
	if selected, _, _ := unstructured.NestedStringMap(statefulSet.Object, "spec", "selector", "matchLabels"); selected != nil {
		addLabels(claim, selected)
	}
	if finalizers := claim.GetFinalizers(); !slices.Contains(finalizers, claimProtection) {
		claim.SetFinalizers(append(finalizers, claimProtection))
	}
	if err := defaults.Apply(claim.Object); err != nil {
		return nil, fmt.Errorf("making a PersistentVolumeClaim: %w", err)
	}
	return claim, nil
}
