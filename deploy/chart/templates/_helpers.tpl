{{/* Every object is named after the release, which is also the adapter's --name. */}}
{{- define "gavel.labels" -}}
app.kubernetes.io/name: gavel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gavel.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gavel.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "gavel.selector" -}}
{{ include "gavel.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* What the two Deployments' templates share, up to their containers. Takes (list $ COMPONENT). */}}
{{- define "gavel.pod" -}}
{{- $values := (first .).Values -}}
metadata:
  labels:
    {{- include "gavel.selector" . | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  serviceAccountName: {{ (first .).Release.Name }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 30
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with $values.priorityClassName }}
  priorityClassName: {{ . }}
  {{- end }}
  {{- with $values.nodeSelector }}
  nodeSelector: {{ toJson . }}
  {{- end }}
  {{- with $values.tolerations }}
  tolerations: {{ toJson . }}
  {{- end }}
  topologySpreadConstraints:
    {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ $key }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "gavel.selector" $ | nindent 10 }}
    {{- end }}
{{- end }}

{{/* A container, up to its own arguments. Takes (list $ NAME COMMAND ADMIN_PORT). */}}
{{- define "gavel.container" -}}
{{- $root := first . }}{{ $name := index . 1 }}{{ $values := $root.Values -}}
name: {{ $name }}
image: "{{ $values.image.repository }}:{{ $values.image.tag | default $root.Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson (get $values $name).resources }}
startupProbe:
  httpGet: {path: /healthz, port: {{ $name }}-admin}
  periodSeconds: 1
  failureThreshold: 120
readinessProbe:
  httpGet: {path: /readyz, port: {{ $name }}-admin}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /healthz, port: {{ $name }}-admin}
  timeoutSeconds: 5
  failureThreshold: 6
args:
  - {{ index . 2 }}
  - --admin-listen=:{{ last . }}
  - --log-level={{ $values.logLevel }}
  {{- with $values.traceEndpoint }}
  - {{ printf "--trace-endpoint=%s" . | quote }}
  {{- end }}
{{- end }}

{{- define "gavel.server" -}}
{{ include "gavel.container" (list . "server" "serve" .Values.ports.serverAdmin) }}
  - --policies=/etc/gavel/policies
  - --kubernetes-version={{ .Values.kubernetesVersion }}
  {{- /* Left out by default, so that the chart still starts an image that lacks the flag. */}}
  {{- if without (.Values.controllers | default list) "kube-controller-manager" }}
  - {{ join "," .Values.controllers | printf "--controllers=%s" | quote }}
  {{- end }}
  {{- range .Values.server.extraArgs }}
  - {{ quote . }}
  {{- end }}
{{- end }}

{{- define "gavel.policiesVolume" -}}
name: policies
configMap:
  name: {{ .Values.policiesConfigMap | default (printf "%s-policies" .Release.Name) }}
{{- end }}
