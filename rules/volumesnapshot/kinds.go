package volumesnapshot

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/rules"
)

const (
	snapshotGroup      = "snapshot.storage.k8s.io"
	groupSnapshotGroup = "groupsnapshot.storage.k8s.io"
)

// kind says which checks one kind gets. An empty member means that it has no such field.
type kind struct {
	rules.Resource
	// sources are the two members of spec.source, of which exactly one is set, for good.
	sources []string
	// className and reference are members of spec.
	className string
	reference string
	// guarded are the fields, besides the sources, that an update may not change freely.
	guarded []guardedField
	// defaultAnnotation marks a class as its driver's default.
	defaultAnnotation string
}

func snapshotKinds(sourceVolumeMode mutability) []kind {
	sinceV1beta2 := []string{"v1", "v1beta2"}
	return []kind{{
		Resource:  resource(snapshotGroup, "VolumeSnapshot", "volumesnapshots", true),
		sources:   []string{"persistentVolumeClaimName", "volumeSnapshotContentName"},
		className: "volumeSnapshotClassName",
	}, {
		Resource:  resource(snapshotGroup, "VolumeSnapshotContent", "volumesnapshotcontents", false),
		sources:   []string{"volumeHandle", "snapshotHandle"},
		reference: "volumeSnapshotRef",
		guarded:   []guardedField{{path: "spec.sourceVolumeMode", mutability: sourceVolumeMode}},
	}, {
		Resource:          resource(snapshotGroup, "VolumeSnapshotClass", "volumesnapshotclasses", false),
		defaultAnnotation: "snapshot.storage.kubernetes.io/is-default-class",
	}, {
		Resource:  resource(groupSnapshotGroup, "VolumeGroupSnapshot", "volumegroupsnapshots", true),
		sources:   []string{"selector", "volumeGroupSnapshotContentName"},
		className: "volumeGroupSnapshotClassName",
	}, {
		Resource:  resource(groupSnapshotGroup, "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents", false),
		sources:   []string{"volumeHandles", "groupSnapshotHandles"},
		reference: "volumeGroupSnapshotRef",
		guarded: []guardedField{
			{path: "spec.volumeGroupSnapshotRef.name", mutability: frozen},
			{path: "spec.volumeGroupSnapshotRef.namespace", mutability: frozen},
			{path: "spec.driver", mutability: frozen, onlyIn: sinceV1beta2},
			{path: "spec.volumeGroupSnapshotRef.uid", mutability: onceSet, onlyIn: sinceV1beta2},
			{path: "spec.volumeGroupSnapshotClassName", mutability: whileSet, onlyIn: sinceV1beta2},
		},
	}, {
		Resource: resource(groupSnapshotGroup, "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses", false),
		guarded: []guardedField{
			{path: "driver", mutability: whileSet, onlyIn: sinceV1beta2},
			{path: "deletionPolicy", mutability: whileSet, onlyIn: sinceV1beta2},
			{path: "parameters", mutability: whileSet, onlyIn: sinceV1beta2},
		},
		defaultAnnotation: "groupsnapshot.storage.kubernetes.io/is-default-class",
	}}
}

func resource(group, kind, plural string, namespaced bool) rules.Resource {
	return rules.Resource{Kind: schema.GroupKind{Group: group, Kind: kind}, Name: plural, Namespaced: namespaced}
}

func (k kind) isClass() bool { return k.defaultAnnotation != "" }

func (k kind) versions() []string {
	if k.Kind.Group == groupSnapshotGroup {
		return []string{"v1", "v1beta2", "v1beta1", "v1alpha1"}
	}
	return []string{"v1", "v1beta1"}
}
