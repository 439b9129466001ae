# Whoever can make a Job can use any Secret and account of its namespace, so nothing binds this by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-jobs
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, patch]
