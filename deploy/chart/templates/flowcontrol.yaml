{{- if include "gavel.enabled" . }}
{{- $settings := .Values.flowControl | default dict }}
{{- if dig "enabled" true $settings }}
{{- $apiVersion := ternary "v1" "v1beta3" (semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version) }}
apiVersion: flowcontrol.apiserver.k8s.io/{{ $apiVersion }}
kind: PriorityLevelConfiguration
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ dig "shares" 30 $settings }}
    # Lent seats would go to the very writes that wait for the adapter.
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 250}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $apiVersion }}
kind: FlowSchema
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ .Release.Name }}}
  # Ahead of Kubernetes' schemas for service accounts, at 900 and 9000.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
{{- end }}
