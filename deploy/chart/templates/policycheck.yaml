{{- if include "gavel.enabled" . }}
{{- /*
A hook that loads the new policies with the new image, so that an upgrade which would not load changes nothing, the role
included. It is left out unless a replica is ready: a repair must not wait for one more pod that cannot start.
*/}}
{{- if lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name | dig "status" "readyReplicas" 0 }}
{{- $name := printf "%s-policy-check" .Release.Name }}
{{- if not .Values.policiesConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  {{- include "gavel.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "gavel.policyFiles" . | trim | nindent 2 }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  {{- include "gavel.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    {{- /* Without the affinity, which may keep a pod off every node that has a replica. */}}
    {{- include "gavel.pod" (list (merge (dict "Values" (omit .Values "affinity")) (pick . "Release" "Chart")) "policy-check") | nindent 4 }}
      restartPolicy: Never
      containers:
        - {{- include "gavel.container" (list . "server") | nindent 10 }}
          args:
            - serve
            - --dry-run
            - --policies=/etc/gavel/policies
            {{- if (.Values.policyObjects).enabled }}
            # With objects to come, the files need have no policy.
            - --synced-policies=/run/gavel/objects
            {{- end }}
            {{- include "gavel.loadingArgs" . | nindent 12 }}
          volumeMounts:
            - {name: policies, mountPath: /etc/gavel/policies, readOnly: true}
            {{- include "gavel.items" (list .Values.server.extraVolumeMounts 12) }}
      volumes:
        - name: policies
          configMap: {name: {{ .Values.policiesConfigMap | default $name }}, optional: true}
        {{- include "gavel.items" (list .Values.extraVolumes 8) }}
{{- end }}
{{- end }}
