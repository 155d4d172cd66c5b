{{- if and (include "gavel.enabled" .) (.Values.decide).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-decide
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "gavel.selector" (list . "webhook") | nindent 4 }}
  ports:
    - {name: decide, port: 443, targetPort: decide}
---
# Bind this to a caller: with a RoleBinding for one namespace, or a ClusterRoleBinding for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-caller
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gavel.dev], resources: [decisions], verbs: [create]}
  # Most rules read the Namespace, and their messages would be withheld from a caller who could not.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- end }}
