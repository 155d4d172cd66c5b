defaults:
  .adapter: object
  .adapter.extraArgs: array
  .adapter.extraEnv: array
  .adapter.extraVolumeMounts: array
  .adapter.resources: object
  .adapter.resources.limits: object
  .adapter.resources.limits.memory: string
  .adapter.resources.requests: object
  .adapter.resources.requests.cpu: string
  .adapter.resources.requests.memory: string
  .affinity: object
  .audit: object
  .audit.activeDeadlineSeconds: number
  .audit.aggregateRoles: boolean
  .audit.enabled: boolean
  .audit.extraArgs: array
  .audit.extraEnv: array
  .audit.extraRules: array
  .audit.maxAgeSeconds: number
  .audit.resources: object
  .audit.resources.limits: object
  .audit.resources.limits.memory: string
  .audit.resources.requests: object
  .audit.resources.requests.cpu: string
  .audit.resources.requests.memory: string
  .audit.schedule: string
  .audit.shares: number
  .autoscaling: object
  .autoscaling.enabled: boolean
  .autoscaling.maxReplicas: number
  .autoscaling.targetCPUUtilization: number
  .controllers: array
  .decide: object
  .decide.clientCAConfigMap: string
  .decide.enabled: boolean
  .decide.hosts: array
  .decide.tlsSecret: string
  .enabled: boolean
  .extraVolumes: array
  .flowControl: object
  .flowControl.enabled: boolean
  .flowControl.shares: number
  .grpc: object
  .grpc.enabled: boolean
  .grpc.replicas: number
  .grpc.tlsSecret: string
  .hostNetwork: boolean
  .image: object
  .image.digest: string
  .image.pullPolicy: string
  .image.pullSecrets: array
  .image.repository: string
  .image.tag: string
  .kubernetesVersion: string
  .logLevel: string
  .monitoring: object
  .monitoring.alerts: boolean
  .monitoring.dashboard: boolean
  .monitoring.labels: object
  .monitoring.serviceMonitor: boolean
  .networkPolicy: object
  .networkPolicy.decideFrom: array
  .networkPolicy.enabled: boolean
  .networkPolicy.grpcFrom: array
  .networkPolicy.metricsFrom: array
  .networkPolicy.webhookFrom: array
  .nodeSelector: object
  .podAnnotations: object
  .podLabels: object
  .podSecurityContext: object
  .policies: object
  .policiesConfigMap: string
  .policyObjects: object
  .policyObjects.aggregateRoles: boolean
  .policyObjects.enabled: boolean
  .policyObjects.exceptionNamespaces: array
  .policyObjects.languages: object
  .policyObjects.limits: object
  .policyObjects.limits.maxBytes: number
  .policyObjects.limits.maxCost: number
  .policyObjects.limits.maxExceptionDays: number
  .policyObjects.limits.maxObjects: number
  .policyObjects.limits.resources: array
  .policyRole: string
  .ports: object
  .ports.adapterAdmin: number
  .ports.decide: number
  .ports.grpc: number
  .ports.serverAdmin: number
  .ports.webhook: number
  .priorityClassName: string
  .replicas: number
  .server: object
  .server.extraArgs: array
  .server.extraEnv: array
  .server.extraVolumeMounts: array
  .server.resources: object
  .server.resources.limits: object
  .server.resources.limits.memory: string
  .server.resources.requests: object
  .server.resources.requests.cpu: string
  .server.resources.requests.memory: string
  .serviceAccount: object
  .serviceAccount.annotations: object
  .tolerations: array
  .topologySpreadConstraints: array
  .traceEndpoint: string
  .webhook: object
  .webhook.certificateSecret: string
  .webhook.excludeNamespaces: array
  .webhook.servicePort: number
  .webhook.timeoutSeconds: number
schema:
  additionalProperties: false
  properties:
    adapter:
      additionalProperties: false
      properties:
        extraArgs:
          items:
            type: string
          type: array
        extraEnv:
          items:
            type: object
          type: array
        extraVolumeMounts:
          items:
            type: object
          type: array
        resources:
          type: object
      type: object
    affinity:
      type: object
    audit:
      additionalProperties: false
      properties:
        activeDeadlineSeconds:
          minimum: 1
          type: integer
        aggregateRoles:
          type: boolean
        enabled:
          type: boolean
        extraArgs:
          items:
            type: string
          type: array
        extraEnv:
          items:
            type: object
          type: array
        extraRules:
          items:
            type: object
          type: array
        maxAgeSeconds:
          minimum: 1
          type: integer
        resources:
          type: object
        schedule:
          minLength: 1
          type: string
        shares:
          minimum: 1
          type: integer
      type: object
    autoscaling:
      additionalProperties: false
      properties:
        enabled:
          type: boolean
        maxReplicas:
          minimum: 1
          type: integer
        targetCPUUtilization:
          minimum: 1
          type: integer
      type: object
    controllers:
      items:
        minLength: 1
        type: string
      type: array
    decide:
      additionalProperties: false
      properties:
        clientCAConfigMap:
          type: string
        enabled:
          type: boolean
        hosts:
          items:
            pattern: ^[^, ]+$
            type: string
          type: array
        tlsSecret:
          type: string
      type: object
    enabled:
      type: boolean
    extraVolumes:
      items:
        type: object
      type: array
    flowControl:
      additionalProperties: false
      properties:
        enabled:
          type: boolean
        shares:
          minimum: 1
          type: integer
      type: object
    global:
      type: object
    grpc:
      additionalProperties: false
      properties:
        enabled:
          type: boolean
        replicas:
          minimum: 1
          type: integer
        tlsSecret:
          type: string
      type: object
    hostNetwork:
      type: boolean
    image:
      additionalProperties: false
      properties:
        digest:
          pattern: ^([a-z0-9]+:[a-f0-9]{32,})?$
          type: string
        pullPolicy:
          enum:
          - Always
          - IfNotPresent
          - Never
        pullSecrets:
          items:
            type: object
          type: array
        repository:
          minLength: 1
          type: string
        tag:
          type: string
      type: object
    kubernetesVersion:
      pattern: ^1\.[0-9]+$
      type: string
    logLevel:
      enum:
      - debug
      - info
      - warn
      - error
    monitoring:
      additionalProperties: false
      properties:
        alerts:
          type: boolean
        dashboard:
          type: boolean
        labels:
          additionalProperties:
            type: string
          type: object
        serviceMonitor:
          type: boolean
      type: object
    networkPolicy:
      additionalProperties: false
      properties:
        decideFrom:
          items:
            type: object
          type: array
        enabled:
          type: boolean
        grpcFrom:
          items:
            type: object
          type: array
        metricsFrom:
          items:
            type: object
          type: array
        webhookFrom:
          items:
            type: object
          type: array
      type: object
    nodeSelector:
      additionalProperties:
        type: string
      type: object
    podAnnotations:
      additionalProperties:
        type: string
      type: object
    podLabels:
      additionalProperties:
        type: string
      type: object
    podSecurityContext:
      type: object
    policies:
      additionalProperties:
        type: string
      propertyNames:
        pattern: ^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
      type: object
    policiesConfigMap:
      type: string
    policyObjects:
      additionalProperties: false
      properties:
        aggregateRoles:
          type: boolean
        enabled:
          type: boolean
        exceptionNamespaces:
          items:
            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
            type: string
          type: array
        languages:
          additionalProperties:
            enum:
            - shadow
            - enforce
          type: object
        limits:
          additionalProperties: false
          properties:
            maxBytes:
              minimum: 1
              type: integer
            maxCost:
              minimum: 1
              type: integer
            maxExceptionDays:
              minimum: 1
              type: integer
            maxObjects:
              minimum: 1
              type: integer
            resources:
              items:
                pattern: ^[a-z0-9][-.a-z0-9]*$
                type: string
              type: array
          type: object
      type: object
    policyRole:
      type: string
    ports:
      additionalProperties: false
      properties:
        adapterAdmin:
          maximum: 65535
          minimum: 1
          type: integer
        decide:
          maximum: 65535
          minimum: 1
          type: integer
        grpc:
          maximum: 65535
          minimum: 1
          type: integer
        serverAdmin:
          maximum: 65535
          minimum: 1
          type: integer
        webhook:
          maximum: 65535
          minimum: 1
          type: integer
      type: object
    priorityClassName:
      type: string
    replicas:
      minimum: 1
      type: integer
    server:
      additionalProperties: false
      properties:
        extraArgs:
          items:
            type: string
          type: array
        extraEnv:
          items:
            type: object
          type: array
        extraVolumeMounts:
          items:
            type: object
          type: array
        resources:
          type: object
      type: object
    serviceAccount:
      additionalProperties: false
      properties:
        annotations:
          additionalProperties:
            type: string
          type: object
      type: object
    tolerations:
      items:
        type: object
      type: array
    topologySpreadConstraints:
      items:
        type: object
      type: array
    traceEndpoint:
      pattern: ^(https?://.+)?$
      type: string
    webhook:
      additionalProperties: false
      properties:
        certificateSecret:
          type: string
        excludeNamespaces:
          items:
            type: string
          type: array
        servicePort:
          maximum: 65535
          minimum: 1
          type: integer
        timeoutSeconds:
          maximum: 30
          minimum: 1
          type: integer
      type: object
  type: object
