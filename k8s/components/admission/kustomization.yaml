# The webhook, which overlays/single and overlays/full include. It needs the namespace `tagwake`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: tagwake
resources: [rbac.yaml, deployment.yaml, network.yaml, webhook.yaml, policy.yaml]
