# Has cert-manager issue the webhook's certificate, in place of the webhook itself. List it after components/admission.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [certificate.yaml]
patches:
  - target: {kind: MutatingWebhookConfiguration, name: tagwake.tagwake}
    patch: |
      - {op: add, path: /metadata/annotations/cert-manager.io~1inject-ca-from, value: tagwake/tagwake-admission}
  - target: {kind: Deployment, name: tagwake-admission}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert=/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key=/tls/tls.key}
  - target: {kind: Deployment, name: tagwake-admission}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tagwake-admission
      spec:
        template:
          spec:
            containers:
              - name: tagwake
                volumeMounts:
                  - {name: tls, mountPath: /tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: tagwake-admission-tls}
