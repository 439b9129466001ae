{{- if .Values.webhook.enabled }}
{{- $name := include "tagwake.name" . }}
{{- $host := printf "%s-admission.%s.svc" $name .Release.Namespace }}
{{- $configuration := include "tagwake.configuration" . }}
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
  secretName: {{ include "tagwake.tlsSecret" . }}
  dnsNames: [{{ $host }}]
  issuerRef: {kind: Issuer, name: {{ $name }}}
{{- end }}
---
# The webhook fills this, so every rendering is the same, and it needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  {{- include "tagwake.metadata" (list . "-admission") | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $configuration }}
  labels:
    {{- include "tagwake.labels" . | nindent 4 }}
  annotations:
    admissions.enforcer/disabled: "true" # or AKS rewrites namespaceSelector, and each upgrade conflicts with that (Azure/AKS#4002)
    {{- if .Values.webhook.certManager }}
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
    # The webhook adds its secret path and, for a certificate of its own, the caBundle.
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: {{ $name }}-admission}
      {{- with .Values.webhook.caBundle }}
      caBundle: {{ b64enc . }}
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
---
# RBAC cannot narrow a patch to fields. Without this, the webhook's token could have any write sent anywhere.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $configuration }}
  labels:
    {{- include "tagwake.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        resourceNames: [{{ $configuration }}]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-webhook
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-admission'
  variables:
    - {name: new, expression: "object.webhooks[0]"}
    - {name: old, expression: "oldObject.webhooks[0]"}
  validations:
    - message: tagwake's webhook may change only its own path and caBundle
      expression: >-
        size(object.webhooks) == 1 &&
        variables.new.name == variables.old.name &&
        variables.new.clientConfig.service.name == variables.old.clientConfig.service.name &&
        variables.new.clientConfig.service.namespace == variables.old.clientConfig.service.namespace &&
        variables.new.clientConfig.service.port == variables.old.clientConfig.service.port &&
        variables.new.?rules == variables.old.?rules &&
        variables.new.?matchConditions == variables.old.?matchConditions &&
        variables.new.matchPolicy == variables.old.matchPolicy &&
        variables.new.namespaceSelector == variables.old.namespaceSelector &&
        variables.new.objectSelector == variables.old.objectSelector &&
        variables.new.failurePolicy == variables.old.failurePolicy &&
        variables.new.timeoutSeconds == variables.old.timeoutSeconds
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $configuration }}
  labels:
    {{- include "tagwake.labels" . | nindent 4 }}
spec:
  policyName: {{ $configuration }}
  validationActions: [Deny]
{{- end }}
