{{- $keys := get .Values.settings "signing-key" | default list }}
{{- range $name, $_ := .Values.signingKeys }}
  {{- $keys = append $keys (printf "%s=/keys/%s.pub" $name $name) }}
{{- end }}
{{- $settings := deepCopy .Values.settings }}
{{- range $flag, $value := dict
  "brokers" .Values.kafka.brokers
  "checks" (ternary "" "/checks/checks.yaml" (empty .Values.checks))
  "cloud-login" .Values.cloudLogin
  "namespace" .Values.namespaces
  "pull-secrets" .Values.workloadPullSecrets
  "resource" .Values.extraKinds
  "signing-key" $keys
  "status-lease" (print (include "tagwake.name" .) "-status")
}}
  {{- if $value }}
    {{- $_ := set $settings $flag $value }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tagwake.metadata" (list . "") | nindent 2 }}
data:
  {{- range $flag, $value := $settings }}
  {{- if kindIs "slice" $value }}
    {{- $value = join "," $value }}
  {{- else if not (kindIs "string" $value) }}
    {{- $value = toJson $value }}{{/* quote alone would write a million as 1e+06 */}}
  {{- end }}
  TAGWAKE_{{ $flag | upper | replace "-" "_" }}: {{ quote $value }}
  {{- end }}
  {{- range $name, $value := .Values.env }}
  {{ quote $name }}: {{ quote $value }}
  {{- end }}
{{- with .Values.signingKeys }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tagwake.metadata" (list $ "-signing-keys") | nindent 2 }}
data:
  {{- range $name, $key := . }}
  {{ $name }}.pub: {{ quote $key }}
  {{- end }}
{{- end }}
{{- with .Values.checks }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tagwake.metadata" (list $ "-checks") | nindent 2 }}
data:
  checks.yaml: {{ toYaml . | quote }}
{{- end }}
{{- with .Values.git.repositories }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tagwake.metadata" (list $ "-git") | nindent 2 }}
data:
  git.yaml: {{ toYaml . | quote }}
{{- end }}
