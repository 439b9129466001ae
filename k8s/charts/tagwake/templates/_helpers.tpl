{{/* Starts each object's name, and leaves room for "-admission" in a Service's 63 characters. */}}
{{- define "tagwake.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-tagwake") (contains "tagwake" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "tagwake.selector" -}}
app.kubernetes.io/name: tagwake
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tagwake.labels" -}}
{{ include "tagwake.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root, and the end of the name. */}}
{{- define "tagwake.metadata" -}}
{{- $root := first . -}}
name: {{ include "tagwake.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "tagwake.labels" $root | nindent 2 }}
{{- end }}

{{/* Not empty if the one pod has a volume. */}}
{{- define "tagwake.hasVolume" -}}
{{- if and .Values.persistence.enabled (not .Values.kafka.brokers) }}true{{ end -}}
{{- end }}

{{/* The component that commits. */}}
{{- define "tagwake.committer" -}}
{{ ternary "indexer" "committer" (empty .Values.kafka.brokers) }}
{{- end }}

{{/* The Secret with cert-manager's certificate or the user's. Empty if the webhook makes its own. */}}
{{- define "tagwake.tlsSecret" -}}
{{- if .Values.webhook.certManager }}{{ include "tagwake.name" . }}-admission-issued{{ else }}{{ .Values.webhook.existingSecret }}{{ end -}}
{{- end }}

{{/* The webhook configuration's name. With a user's CA it is another object, so Helm and the webhook never share a caBundle. */}}
{{- define "tagwake.configuration" -}}
{{ include "tagwake.name" . }}{{ if .Values.webhook.existingSecret }}-given-ca{{ end }}.{{ .Release.Namespace }}
{{- end }}

{{/* The first two lines of an RBAC or webhook rule, for one of extraKinds. */}}
{{- define "tagwake.kind" -}}
{{- $parts := splitList "=" . | first | splitList "." -}}
apiGroups: [{{ rest $parts | join "." | quote }}]
resources: [{{ first $parts | quote }}]
{{- end }}
