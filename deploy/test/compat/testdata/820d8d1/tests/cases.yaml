apiVersion: gavel.dev/v1
kind: Test
metadata: {name: every-rule}
spec:
  policies: [../policies]
  namespace: shop
  now: "2027-01-15T09:30:00Z"
  user: {username: ada, groups: [developers]}
  state: [../namespaces.yaml]
  cases:
  - name: cel denies
    object: &agent
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec: &foreign {containers: [{name: app, image: "docker.io/nginx:1.27"}]}
    expect:
      verdict: deny
      findings:
      - {rule: registries, code: ForeignImage, field: "spec.containers[0].image", message: is not from registry.example.com/, actions: [deny]}
  - name: a match condition skips a node
    user: {username: "system:node:a"}
    object: *agent
    expect: {verdict: allow, findings: []}
  - name: an existing violation is excused
    oldObject: *agent
    object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {a: b}}, spec: *foreign}
    expect: {verdict: allow, findings: [{rule: registries, actions: []}]}
  - name: an exception excuses only its codes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: agent, labels: {app: vendor-agent}}
      spec: {hostPID: true, containers: [{name: app, image: "docker.io/agent:2"}]}
    expect:
      verdict: deny
      findings: [{rule: registries, actions: []}, {rule: pod-security, code: hostNamespaces, actions: [deny]}]
  - name: an exception expires
    now: "2099-03-01"
    object: {apiVersion: v1, kind: Pod, metadata: {name: agent, labels: {app: vendor-agent}}, spec: *foreign}
    expect: {verdict: deny, findings: [{rule: registries, actions: [deny]}]}
  - name: cel mutates
    object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
    expect:
      changed: true
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {team: a}}}
  - name: a lookup warns
    state: [{apiVersion: v1, kind: ConfigMap, metadata: {name: freeze, namespace: shop}, data: {reason: the audit}}]
    object: {apiVersion: v1, kind: Secret, metadata: {name: db}}
    expect: {verdict: allow, findings: [{rule: frozen-secrets, message: frozen for the audit, actions: [warn]}]}
  - name: a validating policy reads its params
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: big}
      spec: &nine
        replicas: 9
        selector: &selector {matchLabels: {a: b}}
        template: &template {metadata: {labels: {a: b}}, spec: &own {containers: [{name: app, image: "registry.example.com/app:1", resources: {requests: {cpu: "88"}}}]}}
    expect: {verdict: deny, findings: [{rule: replica-limit, code: Forbidden, message: at most 5 replicas}]}
  - name: an exception excuses an admission policy
    object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: big, labels: {app: batch}}, spec: *nine}
    expect: {verdict: allow, findings: [{rule: replica-limit, actions: []}]}
  - name: a mutating policy patches
    object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
    expect:
      object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}, automountServiceAccountToken: false}
  - name: a quota limits
    state:
    - apiVersion: gavel.dev/v1
      kind: ClusterResourceQuota
      metadata: {name: small}
      spec: {selector: {labels: {matchLabels: {team: a}}}, quota: {hard: {requests.cpu: "1"}}}
    object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: *own}
    expect: {verdict: deny, findings: [{rule: quotas, code: QuotaExceeded, message: "requested: requests.cpu=88"}]}
  - name: a host is unique
    state: [{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: first, namespace: web}, spec: &host {rules: [{host: shop.example.com}]}}]
    object: {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: second}, spec: *host}
    expect: {verdict: deny, findings: [{rule: one-owner-per-host, code: Duplicate, message: Ingress web/first}]}
  - name: a Service needs a port
    object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {}}
    expect: {verdict: deny, findings: [{rule: services, code: Required, field: spec.ports}]}
  - name: a StatefulSet's long name is audited
    object:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: a-name-that-leaves-no-room-for-the-hash-of-a-revision-label}
      spec: {selector: *selector, template: *template}
    expect: {verdict: allow, findings: [{rule: statefulsets, code: TooLong, actions: [audit]}]}
  - name: a snapshot needs a source
    object: {apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: nightly}, spec: {source: {}}}
    expect: {verdict: deny, findings: [{rule: snapshots, code: Required}]}
  - name: a partition keeps to its floor
    phase: validate
    state:
    - {apiVersion: pingcap.com/v1alpha1, kind: TidbCluster, metadata: {name: basic, namespace: shop, annotations: {tidb.pingcap.com/tikv-partition: "2"}}}
    request:
      operation: UPDATE
      resource: {group: apps, version: v1, resource: statefulsets}
      kind: {group: apps, version: v1, kind: StatefulSet}
      namespace: shop
      name: basic-tikv
      userInfo: {username: tidb-operator}
      oldObject:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: &tikv
          name: basic-tikv
          namespace: shop
          labels: {app.kubernetes.io/managed-by: tidb-operator, app.kubernetes.io/component: tikv}
          ownerReferences: [{apiVersion: pingcap.com/v1alpha1, kind: TidbCluster, name: basic, uid: "1", controller: true}]
        spec: {replicas: 3, template: *template, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}}
      object:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: *tikv
        spec: {replicas: 3, template: *template, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}}
    expect: {verdict: deny, findings: [{rule: tidb-canary, code: Forbidden, field: spec.updateStrategy.rollingUpdate.partition}]}
