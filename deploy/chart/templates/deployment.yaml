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
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "gavel.selector" (list . "webhook") | nindent 6 }}
  template:
    {{- include "gavel.pod" (list . "webhook") | nindent 4 }}
      containers:
        - {{- include "gavel.server" . | nindent 10 }}
            - --listen=unix:///run/gavel/grpc.sock
            # Outlasts the adapter's drain and its open calls.
            - --drain=15s
          ports:
            - {name: server-admin, containerPort: {{ .Values.ports.serverAdmin }}}
          volumeMounts:
            - {name: socket, mountPath: /run/gavel}
            - {name: policies, mountPath: /etc/gavel/policies, readOnly: true}
        - {{- include "gavel.container" (list . "adapter" "adapter" .Values.ports.adapterAdmin) | nindent 10 }}
            - --server=unix:///run/gavel/grpc.sock
            - --listen=:{{ .Values.ports.webhook }}
            - --name={{ .Release.Name }}
            - --register-service={{ .Release.Namespace }}/{{ .Release.Name }}
            - --register-port={{ .Values.webhook.servicePort }}
            - --register-timeout={{ .Values.webhook.timeoutSeconds }}s
            - --exclude-namespaces={{ join "," .Values.webhook.excludeNamespaces }}
            {{- if .Values.webhook.certificateSecret }}
            - --cert-dir=/etc/gavel/tls
            {{- end }}
            {{- range .Values.adapter.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            - {name: adapter-admin, containerPort: {{ .Values.ports.adapterAdmin }}}
          volumeMounts:
            - {name: socket, mountPath: /run/gavel}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if .Values.webhook.certificateSecret }}
            - {name: tls, mountPath: /etc/gavel/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: socket
          emptyDir: {}
        - {{- include "gavel.policiesVolume" . | nindent 10 }}
        # Mounted by hand so that the server, which runs users' expressions, has no credentials.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- with .Values.webhook.certificateSecret }}
        - name: tls
          secret: {secretName: {{ . }}}
        {{- end }}
