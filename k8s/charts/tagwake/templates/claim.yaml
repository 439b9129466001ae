{{- if and (include "tagwake.hasVolume" .) (not .Values.persistence.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tagwake.metadata" (list . "-data") | nindent 2 }}
  annotations:
    # History and announced tags are nowhere else. A new install under the same name uses the claim again.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.persistence.size }}}
{{- end }}
