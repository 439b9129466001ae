# For overlays/single: keeps tags, ages, proofs and history on a volume of the default StorageClass.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [claim.yaml]
patches:
  - target: {kind: Deployment, name: tagwake-indexer}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tagwake-indexer
      spec:
        template:
          spec:
            securityContext:
              fsGroup: 65532
              fsGroupChangePolicy: OnRootMismatch # else each start would open the files to the group
            containers:
              - name: tagwake
                env:
                  - {name: TAGWAKE_DATA_DIR, value: /data/tagwake}
                volumeMounts:
                  - {name: data, mountPath: /data}
                startupProbe:
                  failureThreshold: 150 # the whole file is checked at each start
            volumes:
              - name: data
                persistentVolumeClaim: {claimName: tagwake-data}
