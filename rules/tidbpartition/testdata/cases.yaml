# Model-labelled. Objects are merge patches of base.
anchors:
- &set
  apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: basic-tidb
    namespace: team-a
    labels: {app.kubernetes.io/managed-by: tidb-operator, app.kubernetes.io/component: tidb}
    ownerReferences: [{apiVersion: other/v1, kind: TidbCluster, name: basic, uid: "1", controller: true}]
  spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}}
- &lowering
  base: *set
  oldObject: {spec: {updateStrategy: {rollingUpdate: {partition: 3}}}}
  object: {}
  facts: [{apiVersion: pingcap.com/v1alpha1, kind: TidbCluster, metadata: {name: basic, namespace: team-a, annotations: {tidb.pingcap.com/tidb-partition: "+03"}}}]
- &refused [spec.updateStrategy.rollingUpdate.partition Forbidden]
cases:
- {<<: *lowering, name: floor-with-sign-and-zero, errors: *refused, says: [protected by partition annotation, tidb.pingcap.com/tidb-partition, "+03", team-a/basic]}
- {<<: *lowering, name: advanced-v1, base: {<<: *set, apiVersion: apps.pingcap.com/v1}, errors: *refused}
- {<<: *lowering, name: advanced-v1alpha1, base: {<<: *set, apiVersion: apps.pingcap.com/v1alpha1}, errors: *refused}
- {<<: *lowering, name: manager-label-only-on-the-old-object, object: {metadata: {labels: {app.kubernetes.io/managed-by: null}}}, errors: *refused}
- {<<: *lowering, name: other-component, object: {metadata: {labels: {app.kubernetes.io/component: pd}}}}
- {<<: *lowering, name: status-not-matched, subResource: status}
- {<<: *lowering, name: empty-rolling-update-is-zero, object: {spec: {updateStrategy: {rollingUpdate: {partition: null}}}}, errors: *refused}
- {<<: *lowering, name: on-delete-with-a-partition, object: {spec: {updateStrategy: {type: OnDelete}}}, errors: *refused}
- {<<: *lowering, name: no-crd, facts: [], errors: [metadata.ownerReferences NotFound], says: [team-a/basic]}
- {<<: *lowering, name: owner-without-a-name, object: {metadata: {ownerReferences: [{kind: TidbCluster, controller: true}]}}, errors: [metadata.ownerReferences NotFound]}
