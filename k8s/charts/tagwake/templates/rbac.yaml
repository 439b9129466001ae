{{- /* Each role, and the accounts that hold it. One with none is for everyone who is signed in. */}}
{{- $holders := dict "indexer" (list "indexer") "reactor" (list "indexer") "status" (list "indexer") "status-reader" list }}
{{- $askRegistries := list "indexer" }}
{{- if .Values.kafka.brokers }}
  {{- $_ := set $holders "reactor" (list "reactor") }}
  {{- $_ := set $holders "leader" (list "indexer") }}
{{- end }}
{{- if .Values.webhook.enabled }}
  {{- range list "admission" "admission-secret" "admission-configuration" }}
    {{- $_ := set $holders . (list "admission") }}
  {{- end }}
  {{- $askRegistries = append $askRegistries "admission" }}
{{- end }}
{{- if .Values.workloadPullSecrets }}
  {{- $_ := set $holders "pull-secrets" $askRegistries }}
{{- end }}
{{- if .Values.jobNamespaces }}
  {{- $_ := set $holders "jobs" (list "indexer") }}
{{- end }}
{{- if .Values.git.repositories }}
  {{- $_ := set $holders "committer" (list (include "tagwake.committer" .)) }}
  {{- if .Values.git.appliers }}
    {{- $_ := set $holders "appliers" $holders.committer }}
  {{- end }}
{{- end }}

{{- /* Where a role holds, unless that is wherever tagwake watches. An empty place is the whole cluster. */}}
{{- $home := list .Release.Namespace }}
{{- $placesOf := dict "leader" $home "status" $home "status-reader" $home "admission-secret" $home "admission-configuration" (list "") "appliers" (list "") "jobs" .Values.jobNamespaces }}

{{- range $role, $accounts := $holders }}
{{- /* The namespace in the name keeps two releases of one name apart. */}}
{{- $name := printf "%s-%s.%s" (include "tagwake.name" $) $role $.Release.Namespace }}
{{- $places := get $placesOf $role | default $.Values.namespaces | default (list "") }}
{{- range $place := $places }}
{{- $kind := ternary "ClusterRole" "Role" (empty $place) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $place }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "tagwake.labels" $ | nindent 4 }}
rules:
  {{- include (print "tagwake.rules." $role) $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $place }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "tagwake.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  {{- range $accounts }}
  - {kind: ServiceAccount, name: {{ include "tagwake.name" $ }}-{{ . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- else }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
  {{- end }}
{{- end }}
{{- end }}
