{{/* One service's pod spec. Takes the root, and the component. The one pod is the indexer's, and runs `tagwake run`. */}}
{{- define "tagwake.pod" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $values := $root.Values }}
{{- $name := include "tagwake.name" $root }}
{{- $isWebhook := eq $component "admission" }}
{{- $isOnePod := and (eq $component "indexer") (not $values.kafka.brokers) }}
{{- $usesKafka := and $values.kafka.brokers (not $isWebhook) }}
{{- $commits := and $values.git.repositories (or $isOnePod (eq $component "committer")) }}
{{- $asksRegistries := has $component (list "indexer" "admission") }}
{{- $hasVolume := and $isOnePod $values.persistence.enabled }}
{{- $tlsSecret := and $isWebhook (include "tagwake.tlsSecret" $root) }}
{{- $port := ternary (int $values.webhook.port) 8080 $isWebhook }}
{{- $portName := ternary "https" "http" $isWebhook }}
{{- $scheme := ternary ", scheme: HTTPS" "" $isWebhook }}

{{- /* Each service gets only the Secrets that it needs. A volume is mounted at /NAME. */}}
{{- $secrets := list }}
{{- $volumes := dict }}
{{- if $usesKafka }}
  {{- $secrets = append $secrets $values.secrets.kafka }}
{{- end }}
{{- if eq $component "indexer" }}
  {{- $secrets = append $secrets $values.secrets.hooks }}
  {{- $secrets = append $secrets $values.secrets.prometheus }}
{{- end }}
{{- if or $isOnePod (eq $component "notifier") }}
  {{- $secrets = append $secrets $values.secrets.notify }}
{{- end }}
{{- if $commits }}
  {{- $secrets = append $secrets $values.secrets.git }}
  {{- $_ := set $volumes "git" (dict "configMap" (dict "name" (print $name "-git"))) }}
  {{- $_ := set $volumes "tmp" (dict "emptyDir" (dict "sizeLimit" "4Gi")) }}
  {{- with $values.secrets.gitFiles }}
    {{- $_ := set $volumes "git-files" (dict "secret" (dict "secretName" .)) }}
  {{- end }}
{{- end }}
{{- if and $usesKafka $values.secrets.kafkaFiles }}
  {{- $_ := set $volumes "kafka" (dict "secret" (dict "secretName" $values.secrets.kafkaFiles)) }}
{{- end }}
{{- if and $asksRegistries $values.secrets.registryFiles }}
  {{- $_ := set $volumes "registry" (dict "secret" (dict "secretName" $values.secrets.registryFiles)) }}
{{- end }}
{{- if and (eq $component "indexer") $values.signingKeys }}
  {{- $_ := set $volumes "keys" (dict "configMap" (dict "name" (print $name "-signing-keys"))) }}
{{- end }}
{{- if and (eq $component "indexer") $values.secrets.prometheusFiles }}
  {{- $_ := set $volumes "prometheus" (dict "secret" (dict "secretName" $values.secrets.prometheusFiles)) }}
{{- end }}
{{- if and (eq $component "indexer") $values.checks }}
  {{- $_ := set $volumes "checks" (dict "configMap" (dict "name" (print $name "-checks"))) }}
{{- end }}
{{- if $tlsSecret }}
  {{- $_ := set $volumes "tls" (dict "secret" (dict "secretName" $tlsSecret)) }}
{{- end }}
{{- if $hasVolume }}
  {{- $claim := $values.persistence.existingClaim | default (print $name "-data") }}
  {{- $_ := set $volumes "data" (dict "persistentVolumeClaim" (dict "claimName" $claim)) }}
{{- end -}}

serviceAccountName: {{ $name }}-{{ $component }}
{{- if eq $component "notifier" }}
automountServiceAccountToken: false
{{- end }}
enableServiceLinks: false # they would set TAGWAKE_* variables
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- /* OpenShift assigns an fsGroup, and refuses any other: its docs, "Managing security context constraints". */}}
  {{- $isOpenShift := $root.Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- if and $hasVolume $values.persistence.fsGroup (not $isOpenShift) }}
  fsGroup: {{ int $values.persistence.fsGroup }}
  fsGroupChangePolicy: OnRootMismatch # else each start would open the files to the group
  {{- end }}
{{- if not (has $component (list "notifier" "committer")) }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "tagwake.selector" $root | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
{{- end }}
{{- range $key, $value := pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
containers:
  - name: tagwake
    {{- $repository := required "image.repository is required. No image of tagwake is published: build one from the Dockerfile, push it, and add --set image.repository=REGISTRY/tagwake. An upgrade needs your values again, with -f or --reuse-values" $values.image.repository }}
    image: {{ print $repository ":" ($values.image.tag | default $root.Chart.AppVersion) | quote }}
    {{- with $values.image.pullPolicy }}
    imagePullPolicy: {{ . }}
    {{- end }}
    args:
      - {{ ternary "run" $component $isOnePod }}
      - --listen=:{{ $port }}
      {{- if $isWebhook }}
      - --keep-in={{ $name }}-admission
      - --webhook-configuration={{ include "tagwake.configuration" $root }}
      {{- end }}
      {{- if $commits }}
      - --git-config=/git/git.yaml
      {{- end }}
      {{- if $tlsSecret }}
      - --tls-cert=/tls/tls.crt
      - --tls-key=/tls/tls.key
      {{- end }}
    {{- if $hasVolume }}
    env:
      - {name: TAGWAKE_DATA_DIR, value: /data/tagwake}
    {{- else if $isOnePod }}
    env:
      - {name: TAGWAKE_IN_MEMORY, value: "true"}
    {{- end }}
    envFrom:
      - configMapRef: {name: {{ $name }}}
      {{- range compact $secrets }}
      - secretRef: {name: {{ quote . }}}
      {{- end }}
    ports:
      - {name: {{ $portName }}, containerPort: {{ $port }}}
    startupProbe:
      httpGet: {path: /healthz, port: {{ $portName }}{{ $scheme }}}
      periodSeconds: 2
      failureThreshold: {{ ternary 150 30 $hasVolume }}{{/* the volume's whole file is checked at each start */}}
    livenessProbe:
      httpGet: {path: /healthz, port: {{ $portName }}{{ $scheme }}}
      timeoutSeconds: 5
    readinessProbe:
      httpGet: {path: /readyz, port: {{ $portName }}{{ $scheme }}}
      periodSeconds: 5
      timeoutSeconds: 3
    resources: {{ get $values.resources (ternary $component "committer" (empty $commits)) | default dict | toJson }}
    securityContext:
      # The kubelet takes only the user from the image. On the pod, containerd refuses a group with no user.
      runAsGroup: 65532
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
{{- with $volumes }}
    volumeMounts:
      {{- range $volume, $_ := . }}
      - {name: {{ $volume }}, mountPath: /{{ $volume }}{{ if not (has $volume (list "data" "tmp")) }}, readOnly: true{{ end }}}
      {{- end }}
volumes:
  {{- range $volume, $source := . }}
  - name: {{ $volume }}
    {{- toYaml $source | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
