{{- if include "gavel.enabled" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "gavel.policiesConfigMap" . }}], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ .Release.Name }}-last-good], verbs: [get, update]}
  {{- if and (.Values.policyObjects).enabled (.Values.policyObjects).languages }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ .Release.Name }}-last-good-objects], verbs: [get, update]}
  {{- end }}
  {{- if not .Values.webhook.certificateSecret }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}-tls], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
rules:
  # The adapter deletes them when its namespace is deleted.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ .Release.Name }}]
    verbs: [get, update, delete]
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  {{- if (.Values.policyObjects).enabled }}
  - {apiGroups: [gavel.dev], resources: [rules, exceptions, namespacedrules, namespacedexceptions], verbs: [list, watch]}
  - {apiGroups: [gavel.dev], resources: [rules/status, exceptions/status, namespacedrules/status, namespacedexceptions/status], verbs: [patch]}
  # What teams' rules may read, and the revisions through which their exceptions follow a StatefulSet's pods.
  {{- range include "gavel.namespacedResources" . | splitList "," }}
  {{- $parts := splitn "." 2 . }}
  - {apiGroups: [{{ $parts._1 | default "" | quote }}], resources: [{{ $parts._0 }}], verbs: [get, list]}
  {{- end }}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list]}
  {{- if (.Values.policyObjects.limits).resources }}
  # A team's mutation merges into a custom resource by its schema.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  {{- else if omit (.Values.policyObjects.languages | default dict) "admissionregistration.k8s.io" }}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  {{- end }}
  {{- with include "gavel.languageRules" . | trim }}
  {{- . | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if (.Values.decide).enabled }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # The objects that manifests would replace. A wildcard in the core group would include Secrets, exec and the proxies.
  - apiGroups: [""]
    resources: [configmaps, endpoints, limitranges, nodes, persistentvolumeclaims, persistentvolumes, pods, podtemplates,
      replicationcontrollers, resourcequotas, serviceaccounts, services]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io, apps, autoscaling, batch, certificates.k8s.io,
      coordination.k8s.io, discovery.k8s.io, flowcontrol.apiserver.k8s.io, gavel.dev, networking.k8s.io, node.k8s.io, policy,
      rbac.authorization.k8s.io, resource.k8s.io, scheduling.k8s.io, storage.k8s.io]
    resources: ["*"]
    verbs: [get]
  # What the API server and the controllers go by when they add to an object.
  - {apiGroups: [""], resources: [limitranges, nodes], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  {{- end }}
  {{- with .Values.policyRole }}
  {{- $role := fromYaml . }}
  {{- if ne $role.kind "ClusterRole" }}{{ fail "policyRole must be the output of gavel rbac" }}{{ end }}
  {{- range $role.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{- range list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $.Release.Name }}
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "gavel.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $.Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
