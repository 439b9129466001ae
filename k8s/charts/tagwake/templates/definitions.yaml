{{- /* These are templates, since Helm never upgrades what is in crds/. */}}
{{- if and .Values.definitions.enabled (or .Values.webhook.enabled (not .Values.namespaces)) }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "followers.tagwake.dev" }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $owner := list (get $notes "meta.helm.sh/release-name") (get $notes "meta.helm.sh/release-namespace") }}
{{- if or (not $found) (deepEqual $owner (list .Release.Name .Release.Namespace)) }}
{{- range $text := .Files.Get "files/definitions.yaml" | splitList "\n---\n" }}
{{- $thing := fromYaml $text }}
{{- if and (eq $thing.kind "ValidatingAdmissionPolicy") (eq $thing.metadata.name "followers.tagwake.dev") }}
  {{- $constraints := $thing.spec.matchConstraints }}
  {{- range $.Values.extraKinds }}
    {{- $rule := include "tagwake.kind" . | fromYaml | merge (dict "apiVersions" (list "*") "operations" (list "UPDATE")) }}
    {{- $_ := set $constraints "resourceRules" (append $constraints.resourceRules $rule) }}
  {{- end }}
{{- else if eq $thing.metadata.name "tagwake-approver" }}
  {{- range $.Values.extraKinds }}
    {{- $rule := include "tagwake.kind" . | fromYaml | merge (dict "verbs" (list "get" "list")) }}
    {{- $_ := set $thing "rules" (append $thing.rules $rule) }}
  {{- end }}
{{- end }}
{{- if or (not (hasPrefix "ValidatingAdmissionPolicy" $thing.kind)) (semverCompare ">=1.30-0" $.Capabilities.KubeVersion.Version) }}
---
{{ toYaml $thing }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
