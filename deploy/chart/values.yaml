image:
  repository: ghcr.io/gavel-policy/gavel
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Policy files, as name: text. With none here and no policiesConfigMap, Gavel only warns of pods
# that break the baseline Pod Security level.
policies: {}
# The name of a ConfigMap of policy files that you manage yourself. It replaces the above.
policiesConfigMap: ""
# The output of `gavel rbac` for your policies. Empty: Gavel may read only Namespaces.
policyRole: ""

# The release whose CEL libraries policies may use.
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

server:
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
adapter:
  extraArgs: []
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
podAnnotations: {}

# Servers of their own behind a headless Service, so that direct callers cannot slow admission down.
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

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  labels: {}
