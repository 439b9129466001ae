# RBAC cannot narrow a patch to fields, and whoever can change an Application can deploy anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tagwake-appliers.tagwake
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [argoproj.io, source.toolkit.fluxcd.io]
        apiVersions: ["*"]
        resources: [applications, gitrepositories]
        operations: [UPDATE]
  matchConditions:
    - name: by-tagwake
      expression: >-
        request.userInfo.username in ['system:serviceaccount:tagwake:tagwake-committer', 'system:serviceaccount:tagwake:tagwake-indexer']
  variables:
    - {name: wakes, expression: "['argocd.argoproj.io/refresh', 'reconcile.fluxcd.io/requestedAt']"}
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - message: tagwake may change only the annotation that asks for a refresh
      expression: >-
        object.?spec == oldObject.?spec &&
        object.?operation == oldObject.?operation &&
        object.?status == oldObject.?status &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.new.all(key, key in variables.wakes || variables.old[?key] == variables.new[?key]) &&
        variables.old.all(key, key in variables.new)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tagwake-appliers.tagwake
spec:
  policyName: tagwake-appliers.tagwake
  validationActions: [Deny]
