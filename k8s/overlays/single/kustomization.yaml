# One pod and no Kafka: the indexer's Deployment runs `tagwake run`, with the reactor's rights too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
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
  - target: {kind: ClusterRoleBinding, name: tagwake-reactor}
    patch: |
      - {op: replace, path: /subjects/0/name, value: tagwake-indexer}
  - target: {kind: Deployment|ServiceAccount, name: tagwake-reactor|tagwake-notifier}
    patch: &delete |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  - target: {kind: PodDisruptionBudget}
    patch: *delete
  - target: {name: tagwake-leader}
    patch: *delete
