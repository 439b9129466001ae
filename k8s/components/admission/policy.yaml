# RBAC cannot narrow a patch to fields. Without this, the webhook's token could have any write sent anywhere.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tagwake.tagwake
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations]
        resourceNames: [tagwake.tagwake]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-webhook
      expression: request.userInfo.username == 'system:serviceaccount:tagwake:tagwake-admission'
  variables:
    - {name: new, expression: "object.webhooks[0]"}
    - {name: old, expression: "oldObject.webhooks[0]"}
  validations:
    - message: tagwake's webhook may change only its own path and caBundle
      expression: >-
        size(object.webhooks) == 1 &&
        variables.new.name == variables.old.name &&
        variables.new.clientConfig.service.name == variables.old.clientConfig.service.name &&
        variables.new.clientConfig.service.namespace == variables.old.clientConfig.service.namespace &&
        variables.new.clientConfig.service.port == variables.old.clientConfig.service.port &&
        variables.new.?rules == variables.old.?rules &&
        variables.new.?matchConditions == variables.old.?matchConditions &&
        variables.new.matchPolicy == variables.old.matchPolicy &&
        variables.new.namespaceSelector == variables.old.namespaceSelector &&
        variables.new.objectSelector == variables.old.objectSelector &&
        variables.new.failurePolicy == variables.old.failurePolicy &&
        variables.new.timeoutSeconds == variables.old.timeoutSeconds
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tagwake.tagwake
spec:
  policyName: tagwake.tagwake
  validationActions: [Deny]
