{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}, imagePullSecrets: [{name: unseen-secret}]}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 4242, globalDefault: true}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: shop}, spec: {limits: [{type: Container, default: {memory: 77Mi}, defaultRequest: {memory: 66Mi}}]}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: unseen-disk, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: example.com/a}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: unseen-door, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: example.com/a}}
---
{apiVersion: v1, kind: Node, metadata: {name: a}}
---
{apiVersion: v1, kind: Node, metadata: {name: b}}
