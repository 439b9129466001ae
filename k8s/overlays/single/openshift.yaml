# OpenShift's default constraint refuses a fixed fsGroup, and nonroot-v2 takes it: its docs, "Managing security context
# constraints". The chart leaves the fsGroup out there, which kustomize cannot. Elsewhere this grants nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tagwake-nonroot
  namespace: tagwake
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nonroot-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tagwake-nonroot
  namespace: tagwake
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tagwake-nonroot}
subjects:
  - {kind: ServiceAccount, name: tagwake-indexer, namespace: tagwake}
