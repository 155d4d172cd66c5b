{{- if include "gavel.enabled" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "gavel.policiesConfigMap" . }}], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ .Release.Name }}-last-good], verbs: [get, update]}
  {{- if not .Values.webhook.certificateSecret }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}-tls], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
rules:
  # The adapter deletes them when its namespace is deleted.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ .Release.Name }}]
    verbs: [get, update, delete]
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  {{- with .Values.policyRole }}
  {{- $role := fromYaml . }}
  {{- if ne $role.kind "ClusterRole" }}{{ fail "policyRole must be the output of gavel rbac" }}{{ end }}
  {{- range $role.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{- range list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $.Release.Name }}
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "gavel.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $.Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
