{{- $replicas := dict "indexer" 1 }}
{{- if .Values.kafka.brokers }}
  {{- $replicas = dict "indexer" .Values.kafka.replicas.indexer "reactor" .Values.kafka.replicas.reactor "notifier" 1 }}
  {{- if .Values.git.repositories }}
    {{- $_ := set $replicas "committer" 1 }}
  {{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
  {{- $_ := set $replicas "admission" .Values.webhook.replicas }}
{{- end }}
{{- /* Settings and keys are read at start, so a change has to restart the pods. */}}
{{- $checksum := dict "checksum/settings" (include (print .Template.BasePath "/settings.yaml") . | sha256sum) }}

{{- range $component, $count := $replicas }}
{{- $metadata := include "tagwake.metadata" (list $ (print "-" $component)) }}
{{- $selector := set (include "tagwake.selector" $ | fromYaml) "app.kubernetes.io/component" $component }}
{{- $asksRegistries := has $component (list "indexer" "admission") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
  {{- if and $asksRegistries $.Values.serviceAccount.annotations }}
  annotations: {{ toJson $.Values.serviceAccount.annotations }}
  {{- end }}
{{- if eq $component "notifier" }}
automountServiceAccountToken: false
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ int $count }}
  {{- if eq $component (include "tagwake.committer" $) }}
  strategy: {type: Recreate}
  {{- else if eq $component "indexer" }}
  # The defaults. Unless Helm owns them, it cannot remove them for a return to one pod.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector $.Values.podLabels | toJson }}
      annotations: {{ merge (dict) $checksum $.Values.podAnnotations | toJson }}
    spec:
      {{- include "tagwake.pod" (list $ $component) | nindent 6 }}
{{- if gt (int $count) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- if has $component (list "indexer" "admission") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector: {{ toJson $selector }}
  ports:
    {{- if eq $component "indexer" }}
    - {name: http, port: 80, targetPort: http}
    {{- else }}
    - {name: https, port: 443, targetPort: https}
    {{- end }}
{{- end }}
{{- end }}
