{{- if and (include "gavel.enabled" .) (.Values.audit).enabled }}
{{- $name := printf "%s-audit" .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  {{- include "gavel.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  {{- include "gavel.metadata" . | nindent 2 }}
rules:
  {{- include "gavel.policyFileRules" . | nindent 2 }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
rules:
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports, clusterpolicyreports], verbs: [list, create, update, delete]}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], verbs: [list, create, update, delete]}
  {{- include "gavel.platformPolicyRules" . | trim | nindent 2 }}
  # Kubernetes' own kinds. A wildcard in the core group would include Secrets, exec and the proxies.
  - apiGroups: [""]
    resources: [configmaps, endpoints, events, limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, podtemplates,
      replicationcontrollers, resourcequotas, serviceaccounts, services]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io, apps, autoscaling, batch, certificates.k8s.io,
      coordination.k8s.io, discovery.k8s.io, events.k8s.io, flowcontrol.apiserver.k8s.io, gavel.dev, networking.k8s.io, node.k8s.io, policy,
      rbac.authorization.k8s.io, resource.k8s.io, scheduling.k8s.io, storage.k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  {{- /* What the rules look up, without the ledger's writes. */}}
  {{- range $rule := (.Values.policyRole | default "" | fromYaml).rules }}
  {{- with without $rule.verbs "create" "update" "patch" "delete" }}
  - {{ merge (dict "verbs" .) (omit $rule "verbs") | toJson }}
  {{- end }}
  {{- end }}
  {{- if (.Values.policyObjects).enabled }}
  {{- range (.Values.policyObjects.limits).resources }}
  {{- $parts := splitn "." 2 . }}
  - {apiGroups: [{{ $parts._1 | default "" | quote }}], resources: [{{ $parts._0 }}], verbs: [get, list]}
  {{- end }}
  {{- end }}
  {{- include "gavel.items" (list .Values.audit.extraRules 2) }}
{{- /* Through view, it reads the custom kinds that their makers have opened to viewers. */}}
{{- range list (list "Role" $name $name) (list "ClusterRole" $name $name) (list "ClusterRole" "view" (print $name "-view")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ first . }}Binding
metadata:
  name: {{ last . }}
  {{- if eq (first .) "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "gavel.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ first . }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# The cluster's reports are left out: they have what viewers may not see.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-report-viewer
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
    {{- if dig "aggregateRoles" true .Values.audit }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports], verbs: [get, list, watch]}
  - {apiGroups: [openreports.io], resources: [reports], verbs: [get, list, watch]}
{{- end }}
