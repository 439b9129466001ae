{{/* The rules of each role. k8s/base/rbac.yaml and the components say what each is for. */}}

{{- define "tagwake.rules.indexer" -}}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch]}
- {apiGroups: [image.openshift.io], resources: [imagestreams], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [{{ if .Values.namespaces }}get{{ else }}list, watch{{ end }}]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list]}
- {apiGroups: [tagwake.dev], resources: [followers], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [tagwake.dev], resources: [approvals], verbs: [list, watch, delete]}
- {apiGroups: [tagwake.dev], resources: [approvals/status], verbs: [patch]}
{{- range .Values.extraKinds }}
- verbs: [list, watch]
  {{- include "tagwake.kind" . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tagwake.rules.reactor" -}}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get, patch]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
- {apiGroups: [tagwake.dev], resources: [followers], verbs: [patch]}
{{- range .Values.extraKinds }}
- verbs: [get, patch]
  {{- include "tagwake.kind" . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tagwake.rules.admission" -}}
- {apiGroups: [image.openshift.io], resources: [imagestreams], verbs: [get]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- end }}

{{- define "tagwake.rules.admission-secret" -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "tagwake.name" . }}-admission], verbs: [get, patch]}
{{- end }}

{{- define "tagwake.rules.admission-configuration" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "tagwake.configuration" . }}]
  verbs: [get, patch]
{{- end }}

{{- define "tagwake.rules.pull-secrets" -}}
- {apiGroups: [""], resources: [secrets, serviceaccounts], verbs: [get]}
{{- end }}

{{- define "tagwake.rules.jobs" -}}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, patch]}
{{- end }}

{{- define "tagwake.rules.committer" -}}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{- range .Values.extraKinds }}
- verbs: [get]
  {{- include "tagwake.kind" . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tagwake.rules.appliers" -}}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch, patch]}
- {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories], verbs: [list, watch, patch]}
- {apiGroups: [source.toolkit.fluxcd.io], resources: [helmrepositories, ocirepositories], verbs: [list, watch]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list, watch]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list, watch]}
{{- end }}

{{- define "tagwake.rules.leader" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- end }}

{{- define "tagwake.rules.status" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "tagwake.name" . }}-status], verbs: [create, patch]}
{{- end }}

{{- define "tagwake.rules.status-reader" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "tagwake.name" . }}-status], verbs: [get]}
{{- end }}
