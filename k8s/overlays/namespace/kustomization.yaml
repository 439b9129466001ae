# Runs in one existing namespace and watches only that. Nothing in it is cluster-scoped.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources: [../../base]
patches:
  - target: {kind: Namespace}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Namespace, metadata: {name: any}}
  # Followers and Approvals take the cluster's admin, once: tagwake crds | kubectl apply --server-side -f -
  - target: {labelSelector: app.kubernetes.io/component=definitions}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  # A Role cannot let the indexer watch its Namespace. It can let it get that one, which it then does every 5 seconds.
  - target: {kind: ClusterRole, name: tagwake-indexer}
    patch: |
      - {op: test, path: /rules/3/resources/0, value: namespaces}
      - {op: replace, path: /rules/3/verbs, value: [get]}
  - target: {kind: ClusterRole}
    patch: |
      - {op: replace, path: /kind, value: Role}
  - target: {kind: ClusterRoleBinding}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
  - target: {kind: Deployment, name: tagwake-indexer}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - name: TAGWAKE_NAMESPACE
            valueFrom:
              fieldRef: {fieldPath: metadata.namespace}
