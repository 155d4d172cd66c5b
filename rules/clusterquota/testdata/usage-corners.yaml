name: usage equal to the limit passes
hard: {cpu: 2}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "2"}}}]}}
used: {cpu: 2}
---
name: a request of zero counts as specified
hard: {cpu: 0}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "0"}}}]}}
---
name: init containers must specify too
hard: {memory: 1Gi}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {initContainers: [{name: i, image: a}], containers: [{name: a, image: a, resources: {requests: {memory: 1Mi}}}]}}
denied: "failed quota: q: must specify memory for: i"
---
name: negative usage is refused
hard: {pods: 9}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "-1"}}}]}}
denied: "quota usage is negative for resource(s): cpu,requests.cpu"
---
name: the status of a create is ignored
hard: {pods: 9}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a}]}, status: {phase: Succeeded}}
used: {pods: 1}
---
name: a plain pod update is not judged
hard: {cpu: 0}
oldObject: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a}]}}
object: {apiVersion: v1, kind: Pod, metadata: {name: x, labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
name: a shrinking resize is free under a quota that is over
hard: {cpu: 0}
subResource: resize
oldObject: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "2"}}}]}}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "1"}}}]}}
---
name: a deadline adds nothing to an unscoped quota
hard: {pods: 0}
oldObject: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a}]}}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {activeDeadlineSeconds: 5, containers: [{name: a, image: a}]}}
---
name: a pod past its grace period is only an object
hard: {pods: 9, count/pods: 9}
recount: true
object: {apiVersion: v1, kind: Pod, metadata: {name: x, deletionTimestamp: "2026-12-31T23:59:00Z", deletionGracePeriodSeconds: 30}, spec: {containers: [{name: a, image: a}]}}
used: {count/pods: 1}
---
name: a pod within its grace period still counts
hard: {pods: 9}
recount: true
object: {apiVersion: v1, kind: Pod, metadata: {name: x, deletionTimestamp: "2026-12-31T23:59:45Z", deletionGracePeriodSeconds: 30}, spec: {containers: [{name: a, image: a}]}}
used: {pods: 1}
---
name: a decision does not go by the time
hard: {cpu: 9}
subResource: resize
oldObject: {apiVersion: v1, kind: Pod, metadata: {name: x, deletionTimestamp: "2020-01-01T00:00:00Z", deletionGracePeriodSeconds: 30}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "1"}}}]}}
object: {apiVersion: v1, kind: Pod, metadata: {name: x, deletionTimestamp: "2020-01-01T00:00:00Z", deletionGracePeriodSeconds: 30}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "3"}}}]}}
used: {cpu: 2}
---
name: a stored QoS class wins
hard: {pods: 9}
scopes: [BestEffort]
recount: true
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a}]}, status: {qosClass: Burstable}}
---
name: pod-level resources are not best-effort
hard: {pods: 9}
scopes: [NotBestEffort]
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {resources: {requests: {cpu: "1"}}, containers: [{name: a, image: a}]}}
used: {pods: 1}
---
name: a listed priority class matches In
hard: {pods: 9}
scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {priorityClassName: high, containers: [{name: a, image: a}]}}
used: {pods: 1}
---
name: any priority class misses DoesNotExist
hard: {pods: 9}
scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: DoesNotExist}]}
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {priorityClassName: high, containers: [{name: a, image: a}]}}
---
name: a preferred anti-affinity with an empty selector crosses namespaces
hard: {pods: 9}
scopes: [CrossNamespacePodAffinity]
object: {apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: z, namespaceSelector: {}}}]}}, containers: [{name: a, image: a}]}}
used: {pods: 1}
---
name: an expanded claim pays the difference
hard: {requests.storage: 9Gi, persistentvolumeclaims: 1}
oldObject: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {resources: {requests: {storage: 1Gi}}}}
object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {resources: {requests: {storage: 3Gi}}}}
used: {requests.storage: 2Gi}
---
name: storage rounds up to a byte
hard: {requests.storage: 9}
object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {resources: {requests: {storage: 1500m}}}}
used: {requests.storage: 2}
---
name: allocated storage counts when it is larger
hard: {requests.storage: 9Gi}
recount: true
object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {resources: {requests: {storage: 1Gi}}}, status: {allocatedResources: {storage: 4Gi}}}
used: {requests.storage: 4Gi}
---
name: the storage class annotation wins
hard: {old.storageclass.storage.k8s.io/persistentvolumeclaims: 9, new.storageclass.storage.k8s.io/persistentvolumeclaims: 9}
object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x, annotations: {volume.beta.kubernetes.io/storage-class: old}}, spec: {storageClassName: new, resources: {requests: {storage: 1Gi}}}}
used: {old.storageclass.storage.k8s.io/persistentvolumeclaims: 1}
---
name: a target attributes class matches
hard: {persistentvolumeclaims: 9}
scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: In, values: [fast]}]}
recount: true
object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x}, spec: {volumeAttributesClassName: slow, resources: {requests: {storage: 1Gi}}}, status: {modifyVolumeStatus: {status: Pending, targetVolumeAttributesClassName: fast}}}
used: {persistentvolumeclaims: 1}
---
name: a v1beta1 device request
hard: {gpu.deviceclass.resource.k8s.io/devices: 9}
object: {apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaim, metadata: {name: x}, spec: {devices: {requests: [{name: a, deviceClassName: gpu, count: 2}]}}}
used: {gpu.deviceclass.resource.k8s.io/devices: 2}
---
name: events are never charged
hard: {count/events: 0}
object: {apiVersion: v1, kind: Event, metadata: {name: x}}
---
name: a Namespace is not in itself
hard: {count/namespaces: 0}
object: {apiVersion: v1, kind: Namespace, metadata: {name: team-a}}
---
name: an update of a counted kind is free
hard: {secrets: 0}
oldObject: {apiVersion: v1, kind: Secret, metadata: {name: x}}
object: {apiVersion: v1, kind: Secret, metadata: {name: x}, type: a}
