# For a parent chart's condition. False: nothing is installed but the CRDs.
enabled: true

image:
  repository: ghcr.io/gavel-policy/gavel
  # Empty: the chart's appVersion.
  tag: ""
  # Such as sha256:1f2e…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Policy files, as name: text. With none here and no policiesConfigMap, Gavel only warns of pods
# that break the baseline Pod Security level.
policies: {}
# The name of a ConfigMap of policy files that you manage yourself. It replaces the above.
policiesConfigMap: ""
# The output of `gavel rbac` for your policies. Empty: Gavel may read only Namespaces.
policyRole: ""

# Also enforces the cluster's Rules, Exceptions, NamespacedRules and NamespacedExceptions.
policyObjects:
  enabled: false
  # Other languages whose objects count too, each as shadow or enforce. They are only ever read.
  languages: {}
  # The namespaces in which Kyverno's PolicyExceptions count. Whoever can write one there can excuse any namespace.
  exceptionNamespaces: []
  # Gives every namespace's admin the ClusterRole NAME-team-editor, and its viewers NAME-team-viewer.
  aggregateRoles: false
  # What the platform allows one namespace.
  limits:
    # What a NamespacedRule may match and read, as in deployments.apps. The adapter is allowed to get and list them.
    # Empty: workloads, Pods, Services, Ingresses and ConfigMaps.
    resources: []
    maxObjects: 20
    maxBytes: 32768
    maxCost: 100000
    maxExceptionDays: 90

# The release whose CEL libraries and built-in kinds policies may use, from 1.30 to 1.37.
kubernetesVersion: "1.34"
# The users whose writes an Exception or allowPods may excuse through their owners. kube-controller-manager
# stands for all of its users; add the ServiceAccount of any other controller that makes pods or ReplicaSets.
controllers: [kube-controller-manager]
logLevel: info
# An OTLP/gRPC URL. Empty: no traces.
traceEndpoint: ""

webhook:
  # Left out besides Gavel's own namespace.
  excludeNamespaces: [kube-system]
  timeoutSeconds: 10
  servicePort: 443
  # A Secret with tls.crt, tls.key and ca.crt for NAME.NAMESPACE.svc, as cert-manager writes it.
  # Empty: Gavel makes and renews its own.
  certificateSecret: ""

ports:
  webhook: 8443
  adapterAdmin: 8081
  serverAdmin: 8082
  grpc: 9090
  decide: 9443

server:
  extraArgs: []
  extraEnv: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
adapter:
  extraArgs: []
  extraEnv: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

replicas: 2
autoscaling:
  enabled: false
  maxReplicas: 10
  targetCPUUtilization: 70
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: spread over nodes and zones where that is possible.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
# Added to the pods' own, which is runAsNonRoot and the runtime's seccomp profile.
podSecurityContext: {}
extraVolumes: []
# For an API server that cannot reach pod addresses. Each replica then needs a node of its own.
hostNetwork: false
serviceAccount:
  annotations: {}

# Gives the adapter's calls a priority level of their own, so that they never queue behind the writes that wait for them.
flowControl:
  enabled: true
  shares: 30

# Audits the cluster with the live policies, and keeps the findings in reports that each team can read.
# The reports need the CRDs of wgpolicyk8s.io or openreports.io.
audit:
  enabled: false
  schedule: "17 * * * *"
  # A run is ended after this long.
  activeDeadlineSeconds: 3000
  # With monitoring.alerts, an alert fires when the last complete run is older.
  maxAgeSeconds: 10800
  # Gives the ClusterRole NAME-report-viewer to whoever has view, edit or admin. It reads other tools' reports too.
  aggregateRoles: true
  # More RBAC rules, for the Secrets or the custom kinds that your policies match.
  extraRules: []
  # Of its priority level, with flowControl.enabled.
  shares: 5
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Lets other programs ask the adapter whether a manifest would be admitted, at NAME-decide.NAMESPACE.svc:443.
# Bind the ClusterRole NAME-caller to each of them.
decide:
  enabled: false
  # More names for the certificate that Gavel makes.
  hosts: []
  # A Secret with tls.crt and tls.key. Empty: the webhook's certificate.
  tlsSecret: ""
  # A ConfigMap with the ca.crt of client certificates. Empty: callers send tokens.
  clientCAConfigMap: ""

# Bare servers behind a headless Service, for callers that supply the cluster's state themselves.
grpc:
  enabled: false
  replicas: 2
  # A Secret with tls.crt, tls.key, and in ca.crt the CA of the clients.
  tlsSecret: ""

# Limits ingress to Gavel's ports. An empty list admits any source to that port.
networkPolicy:
  enabled: false
  webhookFrom: []
  metricsFrom: []
  grpcFrom: []
  decideFrom: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  labels: {}
