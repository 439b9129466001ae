# The API server sends the workloads, so the webhook only needs their streams, and their Namespaces' rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-admission
rules:
  - apiGroups: [image.openshift.io]
    resources: [imagestreams]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tagwake-admission
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tagwake-admission}
subjects:
  - {kind: ServiceAccount, name: tagwake-admission, namespace: tagwake}
