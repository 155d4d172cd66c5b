{{- if include "gavel.enabled" . }}
{{- $decide := ternary .Values.decide dict (default false (.Values.decide).enabled) }}
{{- $objects := (.Values.policyObjects).enabled }}
{{- $decidePort := .Values.ports.decide | default 9443 }}
{{- if and $decide (has (int $decidePort) (list (int .Values.ports.webhook) (int .Values.ports.adapterAdmin) (int .Values.ports.serverAdmin))) }}
{{- fail "ports.decide must differ from the pod's other ports" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # A new pod may need the ports of an old one's node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 1}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "gavel.selector" (list . "webhook") | nindent 6 }}
  template:
    {{- include "gavel.pod" (list . "webhook") | nindent 4 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - {{- include "gavel.server" . | nindent 10 }}
            # The adapter puts them there, sooner than the kubelet would.
            - --policies=/run/gavel/policies
            - --wait-for-policies
            {{- if $objects }}
            - --synced-policies=/run/gavel/objects
            {{- end }}
            - --listen=unix:///run/gavel/grpc.sock
            # Outlasts the adapter's drain and its open calls.
            - --drain=15s
          ports:
            - {name: server-admin, containerPort: {{ .Values.ports.serverAdmin }}}
          volumeMounts:
            - {name: socket, mountPath: /run/gavel}
            - {name: last-good, mountPath: /etc/gavel/last-good, readOnly: true}
            {{- include "gavel.items" (list .Values.server.extraVolumeMounts 12) }}
        - {{- include "gavel.daemon" (list . "adapter" "adapter" .Values.ports.adapterAdmin) | nindent 10 }}
            - --server=unix:///run/gavel/grpc.sock
            - --listen=:{{ .Values.ports.webhook }}
            - --name={{ .Release.Name }}
            - --policies-configmap={{ include "gavel.policiesConfigMap" . }}
            - --policies-dir=/run/gavel/policies
            - --last-good-configmap={{ .Release.Name }}-last-good
            {{- if $objects }}
            - --sync-policies=/run/gavel/objects
            {{- range $language, $mode := .Values.policyObjects.languages }}
            - {{ printf "--sync-language=%s=%s" $language $mode | quote }}
            {{- end }}
            {{- end }}
            - --register-service={{ .Release.Namespace }}/{{ .Release.Name }}
            - --register-port={{ .Values.webhook.servicePort }}
            - --register-timeout={{ .Values.webhook.timeoutSeconds }}s
            - --exclude-namespaces={{ join "," .Values.webhook.excludeNamespaces }}
            {{- if .Values.webhook.certificateSecret }}
            - --cert-dir=/etc/gavel/tls
            {{- end }}
            {{- if $decide }}
            - --decide-listen=:{{ $decidePort }}
            {{- $host := printf "%s-decide.%s" .Release.Name .Release.Namespace }}
            - {{ concat (list $host (print $host ".svc") (print $host ".svc.cluster.local")) ($decide.hosts | default list) | join "," | print "--decide-hosts=" | quote }}
            {{- end }}
            {{- if $decide.tlsSecret }}
            - --decide-cert-dir=/etc/gavel/decide
            {{- end }}
            {{- if $decide.clientCAConfigMap }}
            - --decide-client-ca=/etc/gavel/callers/ca.crt
            {{- end }}
            {{- range .Values.adapter.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            - {name: adapter-admin, containerPort: {{ .Values.ports.adapterAdmin }}}
            {{- if $decide }}
            - {name: decide, containerPort: {{ $decidePort }}}
            {{- end }}
          volumeMounts:
            - {name: socket, mountPath: /run/gavel}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if .Values.webhook.certificateSecret }}
            - {name: tls, mountPath: /etc/gavel/tls, readOnly: true}
            {{- end }}
            {{- if $decide.tlsSecret }}
            - {name: decide-tls, mountPath: /etc/gavel/decide, readOnly: true}
            {{- end }}
            {{- if $decide.clientCAConfigMap }}
            - {name: callers-ca, mountPath: /etc/gavel/callers, readOnly: true}
            {{- end }}
            {{- include "gavel.items" (list .Values.adapter.extraVolumeMounts 12) }}
      volumes:
        - name: socket
          emptyDir: {}
        - {{- include "gavel.lastGoodVolume" . | nindent 10 }}
        {{- include "gavel.items" (list .Values.extraVolumes 8) }}
        # Mounted by hand so that the server, which runs users' expressions, has no credentials.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- with $decide.tlsSecret }}
        - name: decide-tls
          secret: {secretName: {{ . }}}
        {{- end }}
        {{- with $decide.clientCAConfigMap }}
        - name: callers-ca
          configMap: {name: {{ . }}}
        {{- end }}
        {{- with .Values.webhook.certificateSecret }}
        - name: tls
          secret: {secretName: {{ . }}}
        {{- end }}
{{- end }}
