# components/git for overlays/single, whose one pod then commits too. That component says what you must add.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../git]
patches:
  - target: {kind: Deployment|ServiceAccount, name: tagwake-committer}
    patch: |
      {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
  - target: {kind: ClusterRoleBinding, name: tagwake-committer}
    patch: |
      - {op: replace, path: /subjects/0/name, value: tagwake-indexer}
  - target: {kind: Deployment, name: tagwake-indexer}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --git-config=/git/git.yaml}
      - {op: add, path: /spec/template/spec/containers/0/envFrom/-, value: {secretRef: {name: tagwake-git, optional: true}}}
  - target: {kind: Deployment, name: tagwake-indexer}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tagwake-indexer
      spec:
        template:
          spec:
            containers:
              - name: tagwake
                resources:
                  requests: {memory: 256Mi}
                  limits: {memory: 2Gi}
                volumeMounts:
                  - {name: git, mountPath: /git, readOnly: true}
                  - {name: git-files, mountPath: /git-files, readOnly: true}
                  - {name: tmp, mountPath: /tmp}
            volumes:
              - name: git
                configMap: {name: tagwake-git}
              - name: git-files
                secret: {secretName: tagwake-git-files, optional: true}
              - name: tmp # clones and renders
                emptyDir: {sizeLimit: 4Gi}
