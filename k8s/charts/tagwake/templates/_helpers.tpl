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

{{/* cert-manager's Secret has a name of its own, since Helm would refuse to take it over. */}}
{{- define "tagwake.tlsSecret" -}}
{{- $ending := ternary "-admission-issued" "-admission-tls" .Values.webhook.certManager -}}
{{- .Values.webhook.existingSecret | default (print (include "tagwake.name" .) $ending) -}}
{{- end }}

{{/* The first two lines of an RBAC or webhook rule, for one of extraKinds. */}}
{{- define "tagwake.kind" -}}
{{- $parts := splitList "=" . | first | splitList "." -}}
apiGroups: [{{ rest $parts | join "." | quote }}]
resources: [{{ first $parts | quote }}]
{{- end }}
