{{- if include "gavel.enabled" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "gavel.selector" (list . "webhook") | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.webhook.servicePort }}, targetPort: webhook}
{{- range list "ValidatingWebhookConfiguration" "MutatingWebhookConfiguration" }}
---
# The adapter fills this in. It is part of the release so that uninstalling removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $.Release.Name }}
  labels:
    {{- include "gavel.labels" $ | nindent 4 }}
{{- end }}
{{- end }}
