# The API server has no pod or namespace to select it by.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tagwake-admission
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: admission}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: https
