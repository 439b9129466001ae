# Gives the indexer the public keys that `signedBy` names. Add these lines to your own kustomization:
#
#   configMapGenerator:
#     - name: tagwake-signing-keys
#       namespace: tagwake
#       files: [release.pub]
#     - name: tagwake
#       behavior: merge
#       literals: [TAGWAKE_SIGNING_KEY=release=/keys/release.pub]
#
# A generated ConfigMap's name changes with its content, so a new key restarts the indexer.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tagwake-indexer
      spec:
        template:
          spec:
            containers:
              - name: tagwake
                volumeMounts:
                  - {name: signing-keys, mountPath: /keys, readOnly: true}
            volumes:
              - name: signing-keys
                configMap: {name: tagwake-signing-keys}
    target: {kind: Deployment, name: tagwake-indexer}
