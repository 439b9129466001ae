# One pod and no Kafka: the indexer's Deployment runs `tagwake run`, with the reactor's rights too.
# Its state is on a volume of the default StorageClass.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, claim.yaml, openshift.yaml]
components: [../../components/admission]
configMapGenerator:
  - name: tagwake
    behavior: replace
patches:
  - target: {kind: Deployment, name: tagwake-indexer}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/args/0, value: run}
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: add, path: /spec/strategy, value: {type: Recreate}}
      - {op: add, path: /spec/template/spec/containers/0/envFrom/-, value: {secretRef: {name: tagwake-notify, optional: true}}}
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
  - target: {kind: ClusterRoleBinding, name: tagwake-reactor}
    patch: |
      - {op: replace, path: /subjects/0/name, value: tagwake-indexer}
  - target: {kind: Deployment|ServiceAccount, name: tagwake-reactor|tagwake-notifier}
    patch: &delete |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  - target: {kind: PodDisruptionBudget, name: tagwake-indexer|tagwake-reactor}
    patch: *delete
  - target: {name: tagwake-leader}
    patch: *delete
