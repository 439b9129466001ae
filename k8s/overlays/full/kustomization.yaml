# The base with the webhook, pull secrets and monitoring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
components:
  - ../../components/admission
  - ../../components/pull-secrets
  - ../../components/monitoring
