{{/* helm upgrade --reuse-values leaves out the values that the earlier chart lacked, so those may be nil. */}}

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

{{- define "gavel.enabled" -}}
{{- if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{/* What the audit's pods have too. Takes the values. */}}
{{- define "gavel.podSettings" -}}
securityContext:
  {{- mergeOverwrite (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with .image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What all other pod templates share, up to their containers. Takes (list $ COMPONENT). */}}
{{- define "gavel.pod" -}}
{{- $values := (first .).Values -}}
metadata:
  labels:
    {{- merge (include "gavel.selector" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  serviceAccountName: {{ (first .).Release.Name }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 30
  {{- include "gavel.podSettings" $values | nindent 2 }}
  {{- with $values.priorityClassName }}
  priorityClassName: {{ . }}
  {{- end }}
  {{- with $values.affinity }}
  affinity: {{ toJson . }}
  {{- end }}
  topologySpreadConstraints:
    {{- range $values.topologySpreadConstraints }}
    - {{ merge (dict) . (dict "labelSelector" (dict "matchLabels" (include "gavel.selector" $ | fromYaml))) | toJson }}
    {{- else }}
    {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ $key }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "gavel.selector" $ | nindent 10 }}
    {{- end }}
    {{- end }}
{{- end }}

{{/* What all containers share. Takes (list $ NAME). */}}
{{- define "gavel.container" -}}
{{- $root := first . }}{{ $name := last . }}{{ $values := $root.Values -}}
name: {{ $name }}
image: "{{ $values.image.repository }}{{ with $values.image.digest }}@{{ . }}{{ else }}:{{ $values.image.tag | default $root.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson (get $values $name).resources }}
env:
  {{- if eq $name "adapter" }}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  {{- end }}
  {{- range (get $values $name).extraEnv }}
  - {{ toJson . }}
  {{- else }}{{ if ne $name "adapter" }} []{{ end }}
  {{- end }}
{{- end }}

{{/* A container that keeps running, up to its own arguments. Takes (list $ NAME COMMAND ADMIN_PORT). */}}
{{- define "gavel.daemon" -}}
{{- $root := first . }}{{ $name := index . 1 }}{{ $values := $root.Values -}}
{{ include "gavel.container" (list $root $name) }}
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

{{/* The arguments that say how to load policies. */}}
{{- define "gavel.loadingArgs" -}}
{{- $minor := trimPrefix "1." .Values.kubernetesVersion | atoi }}
{{- if or (lt $minor 30) (gt $minor 37) }}{{ fail "kubernetesVersion must be from 1.30 to 1.37; for an older or newer cluster, give the nearest" }}{{ end -}}
- --kubernetes-version={{ .Values.kubernetesVersion }}
{{- with .Values.controllers }}
- {{ join "," . | printf "--controllers=%s" | quote }}
{{- end }}
{{- if (.Values.policyObjects).enabled }}
- --namespaced-resources={{ include "gavel.namespacedResources" . }}
{{- with .Values.policyObjects.exceptionNamespaces }}
- --policy-exception-namespaces={{ join "," . }}
{{- end }}
{{- with .Values.policyObjects.limits }}
{{- range $flag, $value := dict "objects" .maxObjects "bytes" .maxBytes "cost" .maxCost }}
{{- with $value }}
- --namespaced-max-{{ $flag }}={{ int64 . }}
{{- end }}
{{- end }}
{{- with .maxExceptionDays }}
- --namespaced-max-exception-lifetime={{ mul 24 . }}h
{{- end }}
{{- end }}
{{- end }}
{{- range .Values.server.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "gavel.namespacedResources" -}}
{{- $default := "pods,replicationcontrollers,daemonsets.apps,deployments.apps,replicasets.apps,statefulsets.apps,cronjobs.batch,jobs.batch,services,ingresses.networking.k8s.io,configmaps" }}
{{- join "," (.Values.policyObjects.limits).resources | default $default }}
{{- end }}

{{- define "gavel.server" -}}
{{ include "gavel.daemon" (list . "server" "serve" .Values.ports.serverAdmin) }}
  - --fallback-policies=/etc/gavel/last-good
  {{- include "gavel.loadingArgs" . | nindent 2 }}
{{- end }}

{{/* Each item on a line of its own. Takes (list ITEMS INDENT). */}}
{{- define "gavel.items" -}}
{{- range first . }}{{ printf "- %s" (toJson .) | nindent (last $) }}{{ end }}
{{- end }}

{{- define "gavel.policiesConfigMap" -}}
{{ .Values.policiesConfigMap | default (printf "%s-policies" .Release.Name) }}
{{- end }}

{{- define "gavel.lastGoodVolume" -}}
name: last-good
configMap: {name: {{ .Release.Name }}-last-good, optional: true}
{{- end }}

{{- define "gavel.policyFiles" -}}
{{- range $name, $text := .Values.policies | default (dict "default" (.Files.Get "files/default-policy.yaml")) }}
{{- /* A file with any other ending would not be read. */}}
{{- $file := ternary $name (printf "%s.yaml" $name) (regexMatch "(?i)\\.(ya?ml|json)$" $name) }}
{{ toYaml (dict $file $text) }}
{{- end }}
{{- end }}

{{/* A rule for each synced language, to read its objects. A language of your own gets its rules from policyRole. */}}
{{- define "gavel.languageRules" -}}
{{- $languages := (.Values.policyObjects).languages | default dict }}
{{- if hasKey $languages "admissionregistration.k8s.io" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [get, list, watch]
{{- end }}
{{- if hasKey $languages "gatekeeper" }}
- apiGroups: [templates.gatekeeper.sh, constraints.gatekeeper.sh, config.gatekeeper.sh, syncset.gatekeeper.sh, mutations.gatekeeper.sh, expansion.gatekeeper.sh]
  resources: ["*"]
  verbs: [get, list, watch]
{{- end }}
{{- if hasKey $languages "kyverno" }}
- apiGroups: [policies.kyverno.io]
  resources: [validatingpolicies, mutatingpolicies, namespacedvalidatingpolicies, namespacedmutatingpolicies, policyexceptions]
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{/* What --cluster-policies reads outside any namespace, and what it reads in Gavel's. */}}
{{- define "gavel.platformPolicyRules" -}}
- {apiGroups: [gavel.dev], resources: [rules, exceptions], verbs: [get, list, watch]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [{{ .Release.Name }}]
  verbs: [get]
{{- include "gavel.languageRules" . }}
{{- end }}

{{- define "gavel.policyFileRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "gavel.policiesConfigMap" . }}, {{ .Release.Name }}-last-good, {{ .Release.Name }}-last-good-objects]
  verbs: [get]
{{- end }}
