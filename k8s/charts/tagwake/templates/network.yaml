{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tagwake.metadata" (list . "-metrics") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tagwake.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.networkPolicy.metricsNamespace }}}
---
# Hooks and announcements come from anywhere, and need a secret.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tagwake.metadata" (list . "-hooks") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tagwake.selector" . | nindent 6 }}
      app.kubernetes.io/component: indexer
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8080
{{- if .Values.webhook.enabled }}
---
# The API server has no pod or namespace to select it by.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tagwake.metadata" (list . "-admission") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tagwake.selector" . | nindent 6 }}
      app.kubernetes.io/component: admission
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: https
{{- end }}
{{- end }}
