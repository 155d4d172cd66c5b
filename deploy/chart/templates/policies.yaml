{{- if include "gavel.enabled" . }}
{{- if and .Values.policies .Values.policiesConfigMap }}
{{- fail "set either policies or policiesConfigMap, not both" }}
{{- end }}
{{- if not .Values.policiesConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policies
  {{- include "gavel.metadata" . | nindent 2 }}
data:
  {{- include "gavel.policyFiles" . | trim | nindent 2 }}
---
{{- end }}
# The adapters keep here the last policies that loaded, for a server that starts while the newest do not.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-last-good
  {{- include "gavel.metadata" . | nindent 2 }}
{{- end }}
