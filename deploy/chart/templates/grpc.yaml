{{- if include "gavel.enabled" . }}
{{- if .Values.grpc.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-grpc
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  # Headless, since a gRPC client keeps one connection and so must balance by itself.
  clusterIP: None
  selector:
    {{- include "gavel.selector" (list . "grpc") | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.ports.grpc }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-grpc
  {{- include "gavel.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.grpc.replicas }}
  selector:
    matchLabels:
      {{- include "gavel.selector" (list . "grpc") | nindent 6 }}
  template:
    {{- include "gavel.pod" (list . "grpc") | nindent 4 }}
      containers:
        - {{- include "gavel.server" . | nindent 10 }}
            - --policies=/etc/gavel/policies
            - --listen=:{{ .Values.ports.grpc }}
            - --tls-cert=/etc/gavel/tls/tls.crt
            - --tls-key=/etc/gavel/tls/tls.key
            - --tls-client-ca=/etc/gavel/tls/ca.crt
          ports:
            - {name: grpc, containerPort: {{ .Values.ports.grpc }}}
            - {name: server-admin, containerPort: {{ .Values.ports.serverAdmin }}}
          volumeMounts:
            - {name: policies, mountPath: /etc/gavel/policies, readOnly: true}
            - {name: tls, mountPath: /etc/gavel/tls, readOnly: true}
            - {name: last-good, mountPath: /etc/gavel/last-good, readOnly: true}
            {{- include "gavel.items" (list .Values.server.extraVolumeMounts 12) }}
      volumes:
        - name: policies
          configMap: {name: {{ include "gavel.policiesConfigMap" . }}}
        - {{- include "gavel.lastGoodVolume" . | nindent 10 }}
        {{- include "gavel.items" (list .Values.extraVolumes 8) }}
        - name: tls
          secret: {secretName: {{ required "grpc.enabled needs grpc.tlsSecret" .Values.grpc.tlsSecret }}}
{{- end }}
{{- end }}
