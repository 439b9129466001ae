# To find the digest that a workload's pods run. It cannot change a workload.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-committer
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  # To find a workload's files, and to ask for a refresh after a commit. policy.yaml keeps the patch to that.
  - {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch, patch]}
  - {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories], verbs: [list, watch, patch]}
  - {apiGroups: [source.toolkit.fluxcd.io], resources: [helmrepositories, ocirepositories], verbs: [list, watch]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list, watch]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tagwake-committer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tagwake-committer}
subjects:
  - {kind: ServiceAccount, name: tagwake-committer, namespace: tagwake}
