{{- /* Values that cannot work together, which would otherwise show only as a pod that keeps failing. */ -}}
{{- $settings := .Values.settings }}
{{- if and .Values.kafka.brokers (not $settings.cluster) }}
  {{- fail "kafka.brokers needs settings.cluster, which names the topics. Give each release on a broker its own, such as prod" }}
{{- end }}
{{- if and $settings.peer (not .Values.kafka.brokers) }}
  {{- fail "settings.peer needs kafka.brokers, since it reads the other cluster's topic" }}
{{- end }}
{{- with .Values.cloudLogin }}
  {{- $host := get (dict "aws" `(^|,)[0-9]+\.dkr[^*,]*(,|$)` "gcp" `pkg\.dev|gcr\.io` "azure" `(^|,)[^*,]*\.azurecr\.`) . }}
  {{- if not (regexMatch $host (get $settings "allow-registry" | join ",")) }}
    {{- fail "cloudLogin needs settings.allow-registry to name each of that cloud's registries that may get its token" }}
  {{- end }}
{{- end }}
{{- if and (get $settings "dry-run") (include "tagwake.hasVolume" .) }}
  {{- fail "settings.dry-run would change what the volume keeps; also set persistence.enabled=false" }}
{{- end }}
{{- if and .Values.webhook.enabled (semverCompare "<1.30-0" .Capabilities.KubeVersion.Version) }}
  {{- fail "the webhook needs Kubernetes 1.30, for the policy that limits its rights; before that, set webhook.enabled=false" }}
{{- end }}
{{- with .Values.webhook }}
  {{- if and .certManager .existingSecret }}
    {{- fail "webhook.certManager and webhook.existingSecret each give the certificate; set only one" }}
  {{- end }}
  {{- if ne (empty .existingSecret) (empty .caBundle) }}
    {{- fail "webhook.existingSecret and webhook.caBundle go together: --set-file webhook.caBundle=ca.crt" }}
  {{- end }}
{{- end }}
{{- if and .Values.checks (not $settings.prometheus) }}
  {{- fail "checks needs settings.prometheus, such as http://prometheus-operated.monitoring:9090" }}
{{- end }}
{{- if and .Values.git.repositories .Values.git.appliers (semverCompare "<1.30-0" .Capabilities.KubeVersion.Version) }}
  {{- fail "git.appliers needs Kubernetes 1.30, for the policy that limits its rights; before that, set it to false" }}
{{- end }}
{{- range $name, $keys := .Values.git.repositories }}
  {{- if regexMatch `^https?://[^/]*@|^[a-z]+://[^/]*:[^/]*@` (toString $keys.url) }}
    {{- fail (printf "git.repositories.%s.url holds a login, which a ConfigMap would show; put the token in secrets.git" $name) }}
  {{- end }}
{{- end }}
