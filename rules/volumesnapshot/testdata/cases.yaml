# Model-labelled. Objects are merge patches of base.
anchors:
- &content
  apiVersion: snapshot.storage.k8s.io/v1
  kind: VolumeSnapshotContent
  metadata: {name: a}
  spec: {source: {volumeHandle: h}, volumeSnapshotRef: {name: s, namespace: team-a}, sourceVolumeMode: Block}
- &groupContent
  apiVersion: groupsnapshot.storage.k8s.io/v1
  kind: VolumeGroupSnapshotContent
  metadata: {name: a}
  spec: {driver: disk, source: {volumeHandles: [h]}, volumeGroupSnapshotRef: {name: s, namespace: team-a, uid: "1"}, volumeGroupSnapshotClassName: gold}
- &groupClass {apiVersion: groupsnapshot.storage.k8s.io/v1beta2, kind: VolumeGroupSnapshotClass, metadata: {name: a}, driver: disk, deletionPolicy: Delete, parameters: {a: b}}
- &default {snapshot.storage.kubernetes.io/is-default-class: "true"}
- &class {apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: a, annotations: *default}, driver: disk}
- &rivals [{<<: *class, metadata: {name: silver, annotations: *default}}, {<<: *class, metadata: {name: gold, annotations: *default}}]
- &rebound {spec: {driver: tape, volumeGroupSnapshotRef: {name: t, namespace: team-b, uid: "2"}, volumeGroupSnapshotClassName: silver}}
cases:
- name: both-sources-and-no-reference
  base: *content
  object: {spec: {source: {snapshotHandle: ""}, volumeSnapshotRef: null}}
  errors: [spec.source Invalid, spec.volumeSnapshotRef.name Required, spec.volumeSnapshotRef.namespace Required]
  says: [exactly one of volumeHandle and snapshotHandle, must be set]
- name: null-is-not-set
  object: {apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: a, namespace: team-a}, spec: {source: {persistentVolumeClaimName: data, volumeSnapshotContentName: null}, volumeSnapshotClassName: null}}
- {name: mode-removed, base: *content, oldObject: {}, object: {spec: {sourceVolumeMode: null}}, errors: [spec.sourceVolumeMode Invalid], says: [is immutable, Block]}
- {name: changes-hide-shape-errors, base: *content, oldObject: {}, object: {spec: {source: {volumeHandle: other}, volumeSnapshotRef: null}}, errors: [spec.source.volumeHandle Invalid], says: ['"h"', '"other"']}
- name: group-content-rebound
  base: *groupContent
  oldObject: {}
  object: *rebound
  errors: [spec.driver Invalid, spec.volumeGroupSnapshotClassName Invalid, spec.volumeGroupSnapshotRef.name Invalid, spec.volumeGroupSnapshotRef.namespace Invalid, spec.volumeGroupSnapshotRef.uid Invalid]
- name: group-content-rebound-in-v1beta1
  base: {<<: *groupContent, apiVersion: groupsnapshot.storage.k8s.io/v1beta1}
  oldObject: {}
  object: *rebound
  errors: [spec.volumeGroupSnapshotRef.name Invalid, spec.volumeGroupSnapshotRef.namespace Invalid]
- {name: group-content-loses-class-and-uid, base: *groupContent, oldObject: {}, object: {spec: {volumeGroupSnapshotClassName: null, volumeGroupSnapshotRef: {uid: null}}}, errors: [spec.volumeGroupSnapshotRef.uid Invalid]}
- {name: group-snapshots-off, options: {groupSnapshots: false}, base: *groupContent, object: {spec: null}}
- {name: group-class-changed, base: *groupClass, oldObject: {}, object: {driver: tape, deletionPolicy: Retain, parameters: {a: c}}, errors: [driver Invalid, deletionPolicy Invalid, parameters Invalid]}
- {name: group-class-loses-parameters, base: *groupClass, oldObject: {}, object: {parameters: null}}
- {name: group-class-changed-in-v1alpha1, base: {<<: *groupClass, apiVersion: groupsnapshot.storage.k8s.io/v1alpha1}, oldObject: {}, object: {driver: tape}}
- {name: new-default-claims-its-driver, object: *class, claims: [volumesnapshotclasses disk]}
- {name: moved-default-claims-its-new-driver, base: *class, oldObject: {}, object: {driver: tape}, facts: *rivals, claims: [volumesnapshotclasses tape]}
- {name: standing-default-claims-nothing, base: *class, oldObject: {}, object: {}, claims: []}
- {name: only-exactly-true-is-a-default, base: *class, object: {metadata: {annotations: {snapshot.storage.kubernetes.io/is-default-class: "True"}}}, facts: *rivals, claims: []}
- {name: default-check-off, options: {singleDefaultClass: false}, object: *class, facts: *rivals, claims: []}
- name: first-rival-is-named
  object: *class
  facts: *rivals
  errors: ["metadata.annotations[snapshot.storage.kubernetes.io/is-default-class] Forbidden"]
  says: ['"gold" already exists for driver "disk"']
