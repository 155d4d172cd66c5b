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
  {{- range $name, $text := .Values.policies | default (dict "default" (.Files.Get "files/default-policy.yaml")) }}
  {{- /* A file with any other ending would not be read. */}}
  {{- $file := ternary $name (printf "%s.yaml" $name) (regexMatch "(?i)\\.(ya?ml|json)$" $name) }}
  {{- toYaml (dict $file $text) | nindent 2 }}
  {{- end }}
{{- end }}
