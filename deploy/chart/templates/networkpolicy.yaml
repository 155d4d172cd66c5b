{{- if include "gavel.enabled" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gavel.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: webhook}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
    - ports: [{port: adapter-admin}, {port: server-admin}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
    - ports: [{port: grpc}]
      from: {{ toJson .Values.networkPolicy.grpcFrom }}
    {{- if (.Values.decide).enabled }}
    - ports: [{port: decide}]
      from: {{ toJson (.Values.networkPolicy.decideFrom | default list) }}
    {{- end }}
{{- end }}
{{- end }}
