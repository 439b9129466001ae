# The indexer faces the network, so it can read workloads but not change them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-indexer
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
  - apiGroups: [image.openshift.io]
    resources: [imagestreams]
    verbs: [list, watch]
  # For their rollout rules and freezes.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Only while something rolls or soaks, to find its own pods and see how they do. Without these nothing is rolled back.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # For a Deployment whose pods an Argo Rollout runs, by `workloadRef`.
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list]
  # It writes each workload's status, and says what has come of each Approval. It cannot make one.
  - apiGroups: [tagwake.dev]
    resources: [followers]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [tagwake.dev]
    resources: [approvals]
    verbs: [list, watch, delete]
  - apiGroups: [tagwake.dev]
    resources: [approvals/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tagwake-indexer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tagwake-indexer}
subjects:
  - {kind: ServiceAccount, name: tagwake-indexer}
---
# The indexers' Lease, in tagwake's own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tagwake-leader
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tagwake-leader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tagwake-leader}
subjects:
  - {kind: ServiceAccount, name: tagwake-indexer}
---
# The Lease that tells commands that tagwake is running. Anyone who is signed in may get it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tagwake-status
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tagwake-status]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tagwake-status
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tagwake-status}
subjects:
  - {kind: ServiceAccount, name: tagwake-indexer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tagwake-status-reader
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tagwake-status]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tagwake-status-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tagwake-status-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# The reactor reads a workload only when a guard has failed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-reactor
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, patch]
  # Only a StatefulSet's crashed pod, which would keep it from going back.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # To say why a patch does not land.
  - apiGroups: [tagwake.dev]
    resources: [followers]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tagwake-reactor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tagwake-reactor}
subjects:
  - {kind: ServiceAccount, name: tagwake-reactor}
