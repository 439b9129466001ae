{{- if .Values.monitoring.enabled }}
{{- $name := include "tagwake.name" . }}
{{- $labels := merge (include "tagwake.labels" . | fromYaml) .Values.monitoring.labels -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      {{- include "tagwake.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
    # The webhook. A scrape sends no credentials, and the other pods' metrics are plain HTTP.
    - port: https
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  tagwake.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
