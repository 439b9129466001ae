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
  # To tell the API server its path and its certificate. policy.yaml keeps it to those two fields.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tagwake.tagwake]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tagwake-admission
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tagwake-admission}
subjects:
  - {kind: ServiceAccount, name: tagwake-admission, namespace: tagwake}
---
# Where its replicas keep that path and certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tagwake-admission-secret
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [tagwake-admission]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tagwake-admission-secret
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tagwake-admission-secret}
subjects:
  - {kind: ServiceAccount, name: tagwake-admission, namespace: tagwake}
