package audit

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/workload"
)

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	Controller bool   `json:"controller"`
}

func (o *owner) groupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()
}

type objectName struct{ namespace, name string }

var (
	podKind        = schema.GroupKind{Kind: "Pod"}
	nodeKind       = schema.GroupKind{Kind: "Node"}
	replicaSetKind = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	// intermediateOwners are what controllers make in order to make pods.
	intermediateOwners = []schema.GroupKind{replicaSetKind, {Group: "batch", Kind: "Job"}, {Kind: "ReplicationController"}}
)

func (i *item) controller() *owner {
	for _, reference := range i.Metadata.Owners {
		// A Node owns the mirrors of its static pods, but has no template to mend.
		if reference.Controller && reference.groupKind() != nodeKind {
			return &reference
		}
	}
	return nil
}

// writerOf names the controller that makes such an item of its owner, so that the item gets the verdict that it
// would in admission. The engine still checks the owner reference. For any other item it gives "".
func (a *auditor) writerOf(listed kinds.Resource, item *item) string {
	reference := item.controller()
	if reference == nil {
		return ""
	}
	kind, builtIn := workload.BuiltIn.ByKind(reference.groupKind())
	if child, makes := kind.Child(); builtIn && (!makes || child.GroupKind() != listed.GroupKind()) {
		return ""
	}
	return kind.Writer(a.controllers)
}

// isHistory reports whether the item is an old revision that a Deployment keeps for rolling back.
func (i *item) isHistory(listed kinds.Resource) bool {
	if listed.GroupKind() != replicaSetKind || i.controller() == nil {
		return false
	}
	var set struct {
		Spec struct {
			Replicas *int `json:"replicas"`
		} `json:"spec"`
	}
	return json.Unmarshal(i.text, &set) == nil && set.Spec.Replicas != nil && *set.Spec.Replicas == 0
}

// controllerOf names the workload that controls a pod or an intermediate owner. For anything else it returns nil.
func (a *auditor) controllerOf(ctx context.Context, listed kinds.Resource, item *item) *report.Result {
	top := item.controller()
	if kind := listed.GroupKind(); top == nil || kind != podKind && !slices.Contains(intermediateOwners, kind) {
		return nil
	}
	namespace := item.Metadata.Namespace
	if slices.Contains(intermediateOwners, top.groupKind()) {
		if parent := a.parentsOf(ctx, top.groupKind())[objectName{namespace, top.Name}]; parent != nil {
			top = parent
		}
	}
	controller := &report.Result{APIVersion: top.APIVersion, Kind: top.Kind, Namespace: namespace, Name: top.Name, UID: top.UID}
	controller.Source = pathOf(listed, namespace, item.Metadata.Name)
	if versions := a.served.versions[top.groupKind()]; len(versions) > 0 {
		controller.Source = pathOf(versions[0], namespace, top.Name)
	}
	return controller
}

// parentsOf returns the controller of each object of a kind. It lists them once, and only when a pod leads there.
func (a *auditor) parentsOf(ctx context.Context, kind schema.GroupKind) map[objectName]*owner {
	if parents, listed := a.parents[kind]; listed || len(a.served.versions[kind]) == 0 {
		return parents
	}
	parents, listed := map[objectName]*owner{}, a.served.versions[kind][0]
	a.parents[kind] = parents
	for page, err := range a.pages(ctx, listed, kubeclient.ListOptions{MetadataOnly: true}) {
		if err != nil {
			a.warn("pods are reported by %s, not by workload: %v", kind.Kind, err)
		}
		for _, item := range page.Items {
			parents[objectName{item.Metadata.Namespace, item.Metadata.Name}] = item.controller()
		}
	}
	return parents
}
