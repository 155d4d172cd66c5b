{{- define "gavel.monitoringMetadata" -}}
name: {{ .Release.Name }}
{{ include "gavel.metadata" . }}
  {{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- if include "gavel.enabled" . }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-metrics
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # An unready replica's metrics say why it is unready.
  publishNotReadyAddresses: true
  selector:
    {{- include "gavel.labels" . | nindent 4 }}
  ports:
    - {name: adapter-admin, port: {{ .Values.ports.adapterAdmin }}, targetPort: adapter-admin}
    - {name: server-admin, port: {{ .Values.ports.serverAdmin }}, targetPort: server-admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gavel.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gavel.labels" . | nindent 6 }}
  endpoints:
    - port: adapter-admin
    - port: server-admin
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gavel.monitoringMetadata" . | nindent 2 }}
spec:
  {{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- if (.Values.audit).enabled }}
  {{- $maxAge := .Values.audit.maxAgeSeconds | default 10800 | int64 | toString }}
  {{- $groups = .Files.Get "files/audit-alerts.yaml" | replace "MAX_AGE" $maxAge | fromYaml | append $groups }}
  {{- end }}
  {{- dict "groups" $groups | toYaml | replace "NAMESPACE" .Release.Namespace | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  {{- include "gavel.metadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  gavel.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
