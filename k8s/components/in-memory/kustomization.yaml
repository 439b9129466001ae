# For overlays/single where there is no volume to be had. A restart forgets announced tags, history, ages and proofs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: PersistentVolumeClaim, name: tagwake-data}
    patch: |
      {$patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: tagwake-data}}
  - target: {name: tagwake-nonroot}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  - target: {kind: Deployment, name: tagwake-indexer}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tagwake-indexer
      spec:
        template:
          spec:
            securityContext: {fsGroup: null, fsGroupChangePolicy: null}
            containers:
              - name: tagwake
                env:
                  - {name: TAGWAKE_DATA_DIR, $patch: delete}
                  - {name: TAGWAKE_IN_MEMORY, value: "true"}
                volumeMounts:
                  - {mountPath: /data, $patch: delete}
                startupProbe:
                  failureThreshold: 30
            volumes:
              - {name: data, $patch: delete}
