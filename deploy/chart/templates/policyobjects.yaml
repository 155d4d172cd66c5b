{{- if and (include "gavel.enabled" .) (.Values.policyObjects).enabled }}
{{- $aggregates := .Values.policyObjects.aggregateRoles }}
{{- if .Values.policyObjects.languages }}
# The adapters keep here the last good versions of other languages' objects, whose status they never write.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-last-good-objects
  {{- include "gavel.metadata" . | nindent 2 }}
---
{{- end }}
# Bind this to a team, with a RoleBinding in its namespace. It leaves out the status, which is Gavel's to write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-team-editor
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
    {{- if $aggregates }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [gavel.dev]
    resources: [namespacedrules, namespacedexceptions]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-team-viewer
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
    {{- if $aggregates }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [gavel.dev], resources: [namespacedrules, namespacedexceptions], verbs: [get, list, watch]}
---
# This and the Role of the same name let their subjects read the platform's policies, as --cluster-policies does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-platform-viewer
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
rules:
  {{- include "gavel.platformPolicyRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-platform-viewer
  {{- include "gavel.metadata" . | nindent 2 }}
rules:
  {{- include "gavel.policyFileRules" . | nindent 2 }}
{{- end }}
