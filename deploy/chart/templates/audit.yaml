{{- if and (include "gavel.enabled" .) (.Values.audit).enabled }}
{{- $name := printf "%s-audit" .Release.Name }}
{{- /* After helm upgrade --reuse-values, only what the user has set is there. */}}
{{- $audit := .Values.audit }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ printf "%s-audit" (.Release.Name | trunc 46 | trimSuffix "-") }}
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  schedule: {{ $audit.schedule | default "17 * * * *" | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      # The next run is the retry.
      backoffLimit: 0
      # A run that hangs would hold up all later ones.
      activeDeadlineSeconds: {{ $audit.activeDeadlineSeconds | default 3000 | int64 }}
      template:
        metadata:
          labels:
            {{- /* A name of its own keeps it out of the metrics' Service. */}}
            {{- merge (dict "app.kubernetes.io/name" "gavel-audit") (include "gavel.selector" (list . "audit") | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations: {{ toJson . }}
          {{- end }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          {{- include "gavel.podSettings" .Values | trim | nindent 10 }}
          affinity:
            {{- with (.Values.affinity).nodeAffinity }}
            nodeAffinity: {{ toJson . }}
            {{- end }}
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 100
                  podAffinityTerm:
                    topologyKey: kubernetes.io/hostname
                    labelSelector:
                      matchLabels:
                        {{- include "gavel.selector" (list . "webhook") | nindent 24 }}
          containers:
            {{- $resources := $audit.resources | default (dict "requests" (dict "cpu" "100m" "memory" "256Mi") "limits" (dict "memory" "1Gi")) }}
            {{- $values := dict "image" .Values.image "audit" (dict "resources" $resources "extraEnv" $audit.extraEnv) }}
            - {{- include "gavel.container" (list (dict "Values" $values "Chart" .Chart) "audit") | nindent 14 }}
              args:
                - audit
                - --publish
                - --unattended
                - --cluster-policies
                - --installation={{ .Release.Name }}
                - --exclude-namespaces={{ append (.Values.webhook.excludeNamespaces | default list) .Release.Namespace | join "," }}
                {{- range $audit.extraArgs }}
                - {{ quote . }}
                {{- end }}
              volumeMounts:
                - {name: policies, mountPath: /tmp}
          volumes:
            - name: policies
              emptyDir: {}
{{- if dig "enabled" true (.Values.flowControl | default dict) }}
---
{{ include "gavel.flowControl" (list . $name ($audit.shares | default 5)) }}
{{- end }}
{{- end }}
