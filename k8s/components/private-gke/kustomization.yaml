# Moves the webhook to port 10250. List it after components/admission.
# A private GKE control plane reaches pods only on 443 and 10250, which is why cert-manager's chart uses 10250 too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # The Service, the probes and the network policy use the port's name.
  - target: {kind: Deployment, name: tagwake-admission}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: "--listen=:8443"}
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: "--listen=:10250"}
      - {op: replace, path: /spec/template/spec/containers/0/ports/0/containerPort, value: 10250}
