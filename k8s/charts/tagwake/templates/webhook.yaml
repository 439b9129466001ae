{{- if .Values.webhook.enabled }}
{{- $name := include "tagwake.name" . }}
{{- $host := printf "%s-admission.%s.svc" $name .Release.Namespace }}
{{- $secret := include "tagwake.tlsSecret" . }}
{{- $caBundle := b64enc .Values.webhook.caBundle }}
{{- if .Values.webhook.certManager }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "tagwake.metadata" (list . "") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "tagwake.metadata" (list . "-admission") | nindent 2 }}
spec:
  secretName: {{ $secret }}
  dnsNames: [{{ $host }}]
  issuerRef: {kind: Issuer, name: {{ $name }}}
{{- else if not .Values.webhook.existingSecret }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $secret).data | default dict }}
{{- if not (hasKey $data "ca.crt") }}
  {{- $ca := genCA (print $name "-ca") 3650 }}
  {{- $leaf := genSignedCert (print $name "-admission") nil (list $host) 3650 $ca }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tagwake.metadata" (list . "-admission-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}.{{ .Release.Namespace }}
  labels:
    {{- include "tagwake.labels" . | nindent 4 }}
  {{- if .Values.webhook.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-admission
  {{- end }}
webhooks:
  - name: images.tagwake.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # With the webhook down, writes go through, and the reactor sets the image back.
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: {{ $name }}-admission, path: /mutate}
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}, kube-system]}
        {{- with .Values.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
    matchConditions:
      - name: follows-a-tag
        expression: >-
          has(object.metadata.annotations) &&
          ('tagwake.dev/follow' in object.metadata.annotations ||
          'image.openshift.io/triggers' in object.metadata.annotations)
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [cronjobs, jobs]
        operations: [CREATE, UPDATE]
      {{- range .Values.extraKinds }}
      - apiVersions: ["*"]
        {{- include "tagwake.kind" . | nindent 8 }}
        operations: [CREATE, UPDATE]
      {{- end }}
{{- end }}
