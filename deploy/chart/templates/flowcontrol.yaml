{{/* A priority level for the ServiceAccount of the same name. Takes (list $ NAME SHARES). */}}
{{- define "gavel.flowControl" -}}
{{- $root := first . }}{{ $name := index . 1 }}
{{- $apiVersion := ternary "v1" "v1beta3" (semverCompare ">=1.29.0-0" $root.Capabilities.KubeVersion.Version) -}}
apiVersion: flowcontrol.apiserver.k8s.io/{{ $apiVersion }}
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "gavel.labels" $root | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ last . }}
    # Lent seats would go to the very writes that wait for the adapter.
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 250}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $apiVersion }}
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels:
    {{- include "gavel.labels" $root | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ $name }}}
  # Ahead of Kubernetes' schemas for service accounts, at 900 and 9000.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
{{- if include "gavel.enabled" . }}
{{- $settings := .Values.flowControl | default dict }}
{{- if dig "enabled" true $settings }}
{{ include "gavel.flowControl" (list . .Release.Name (dig "shares" 30 $settings)) }}
{{- end }}
{{- end }}
