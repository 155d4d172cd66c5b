package workload

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// This file does what the admission plugins ServiceAccount, Priority and DefaultTolerationSeconds do. They are on
// by default, and run before webhooks.

const (
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount"
	// tokenSeconds is the lifetime by which the API server knows a token that it may extend.
	tokenSeconds      int64 = 3607
	tolerationSeconds int64 = 300
)

// ServiceAccountName returns the account of the pods that are made from a template's spec.
func ServiceAccountName(podSpec map[string]any) string {
	return cmp.Or(text(podSpec, "serviceAccountName"), text(podSpec, "serviceAccount"), "default")
}

// Admit gives a pod's spec what the three add. Doing so again changes nothing.
func Admit(podSpec map[string]any, instance Instance) {
	admitServiceAccount(podSpec, instance.ServiceAccount, instance.TokenVolume)
	admitPriority(podSpec, instance.PriorityClass)
	admitTolerations(podSpec)
}

// DefaultResources is the plugin LimitRanger, for "limits" or "requests". It returns the quantities that it has added.
func DefaultResources(podSpec map[string]any, which string, defaults corev1.ResourceList) (added []string) {
	for _, container := range containers(podSpec) {
		for name, quantity := range defaults {
			if _, isSet, _ := unstructured.NestedFieldNoCopy(container, "resources", which, string(name)); !isSet {
				_ = unstructured.SetNestedField(container, quantity.String(), "resources", which, string(name)) // Defaulting has checked the types.
				added = append(added, quantity.String())
			}
		}
	}
	return added
}

func admitServiceAccount(spec fields, account *corev1.ServiceAccount, volume string) {
	account = cmp.Or(account, &corev1.ServiceAccount{})
	spec["serviceAccountName"] = ServiceAccountName(spec)
	if len(items(spec, "imagePullSecrets")) == 0 {
		for _, secret := range account.ImagePullSecrets {
			add(spec, "imagePullSecrets", fields{"name": secret.Name})
		}
	}
	mount, chosen := spec["automountServiceAccountToken"].(bool)
	if !chosen {
		mount = *cmp.Or(account.AutomountServiceAccountToken, new(true))
	}
	if mount {
		mountToken(spec, cmp.Or(volume, tokenVolumePrefix+"00000"))
	}
}

func mountToken(spec fields, name string) {
	volumes := items(spec, "volumes")
	own := slices.IndexFunc(volumes, func(volume fields) bool { return strings.HasPrefix(text(volume, "name"), tokenVolumePrefix) })
	if own >= 0 {
		name = text(volumes[own], "name")
	}
	mounted := false
	for _, container := range containers(spec) {
		if !slices.ContainsFunc(items(container, "volumeMounts"), with("mountPath", tokenMountPath)) {
			add(container, "volumeMounts", fields{"name": name, "readOnly": true, "mountPath": tokenMountPath})
			mounted = true
		}
	}
	if mounted && own < 0 {
		add(spec, "volumes", fields{"name": name, "projected": fields{"sources": []any{
			fields{"serviceAccountToken": fields{"path": "token", "expirationSeconds": tokenSeconds}},
			fields{"configMap": fields{"name": "kube-root-ca.crt", "items": []any{fields{"key": "ca.crt", "path": "ca.crt"}}}},
			fields{"downwardAPI": fields{"items": []any{fields{"path": "namespace", "fieldRef": fields{"fieldPath": "metadata.namespace"}}}}},
		}}})
	}
}

// builtInPriorities are those that every cluster has.
var builtInPriorities = map[string]int32{"": 0, "system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// admitPriority makes up no value for a class that it is not given: a rule that reads it should fail, not pass.
func admitPriority(spec fields, class *schedulingv1.PriorityClass) {
	if class == nil {
		name := text(spec, "priorityClassName")
		value, known := builtInPriorities[name]
		if !known {
			return
		}
		class = &schedulingv1.PriorityClass{Value: value}
		class.Name = name
	}
	spec["priorityClassName"], spec["priority"] = class.Name, int64(class.Value)
	spec["preemptionPolicy"] = string(*cmp.Or(class.PreemptionPolicy, new(corev1.PreemptLowerPriority)))
}

func admitTolerations(spec fields) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(items(spec, "tolerations"), func(own fields) bool {
			effect := corev1.TaintEffect(text(own, "effect"))
			return cmp.Or(text(own, "key"), key) == key && cmp.Or(effect, corev1.TaintEffectNoExecute) == corev1.TaintEffectNoExecute
		}) {
			added := toleration(key, corev1.TaintEffectNoExecute)
			added["tolerationSeconds"] = tolerationSeconds
			add(spec, "tolerations", added)
		}
	}
}

func toleration(key string, effect corev1.TaintEffect) fields {
	return fields{"key": key, "operator": string(corev1.TolerationOpExists), "effect": string(effect)}
}
