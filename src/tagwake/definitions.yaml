# Followers and Approvals, with their policies and roles. One copy serves every tagwake in a cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: followers.tagwake.dev
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
spec:
  group: tagwake.dev
  scope: Namespaced
  names: {kind: Follower, plural: followers, singular: follower, categories: [tagwake]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Health, type: string, jsonPath: .status.health}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Next, type: string, jsonPath: .status.next}
        - {name: Waits For, type: string, jsonPath: .status.waitsFor}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      # It has no status subresource, so that one write brings a status and its outcomes.
      # Each part is atomic, or the API server would list every one of its fields in managedFields.
      schema:
        openAPIV3Schema:
          description: The status of one workload that follows a tag. Only tagwake writes it, and no decision reads it.
          type: object
          properties:
            status:
              description: >-
                Its state, health, version, next and waitsFor, as kubectl shows them, and a Ready condition.
                The other fields are for tagwake's commands.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
            outcomes:
              description: Its last 20 outcomes, the oldest first, which tagwake history shows.
              type: array
              items: {type: object, x-kubernetes-preserve-unknown-fields: true}
            obstacle:
              description: Why a patch that is due has not landed, as the reactor has noted it.
              type: object
              properties:
                reason: {type: string}
                message: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: approvals.tagwake.dev
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
spec:
  group: tagwake.dev
  scope: Namespaced
  names: {kind: Approval, plural: approvals, singular: approval, categories: [tagwake]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Workload, type: string, jsonPath: .spec.workload}
        - {name: By, type: string, jsonPath: .spec.by}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Reason, type: string, jsonPath: .spec.reason, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Someone lets digests through for a workload or a group in this namespace. tagwake approve makes one.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [workload, digests, by]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: an Approval never changes; make another}
              properties:
                workload:
                  description: KIND/NAME, such as deploy/api or group/core. It is always in the Approval's own namespace.
                  type: string
                  maxLength: 507
                  pattern: ^[a-z0-9.-]+/[a-z0-9.-]+$
                digests:
                  description: Each is sha256:..., or at least the first 40 digits of that.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items: {type: string, maxLength: 135, pattern: "^(sha[0-9]{3}:)?[0-9a-f]{40,128}$"}
                by:
                  description: The caller's name, as kubectl auth whoami prints it.
                  type: string
                  minLength: 1
                  maxLength: 512
                now:
                  description: Also skip minAge, windows, after, a soak and a freeze. It takes the verb skip-gates.
                  type: boolean
                reason: {type: string, maxLength: 200}
                lifts:
                  description: The rejections that its maker saw. Without this, it lifts those that are older than it is.
                  type: array
                  maxItems: 200
                  items: {type: string, maxLength: 63}
            status:
              type: object
              properties:
                state: {type: string, description: "Applied, Waiting, NoEffect or Outdated."}
                message: {type: string}
                verified: {type: boolean, description: The policy that checks by and now was bound before it was made.}
                applied: {type: boolean, description: "It has become a verdict on the workload, and never does again."}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: approvals.tagwake.dev
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [tagwake.dev], apiVersions: ["*"], resources: [approvals], operations: [CREATE, UPDATE]}
  validations:
    - expression: oldObject != null || object.spec.by == request.userInfo.username
      messageExpression: "'an Approval is made in your own name, so spec.by must be ' + request.userInfo.username"
    - expression: >-
        oldObject != null || !has(object.spec.now) || !object.spec.now ||
        authorizer.group('tagwake.dev').resource('approvals').namespace(request.namespace).check('skip-gates').allowed()
      message: skipping gates with --now takes the verb skip-gates on approvals.tagwake.dev, which the roles edit and tagwake-edit have
    - expression: oldObject == null || object.spec == oldObject.spec
      message: an Approval never changes; make another
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: approvals.tagwake.dev
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
spec:
  policyName: approvals.tagwake.dev
  validationActions: [Deny]
---
# RBAC lets tagwake patch every workload. This keeps its accounts to those that have asked for it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: followers.tagwake.dev
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: ["*"], resources: [deployments, statefulsets, daemonsets], operations: [UPDATE]}
      - {apiGroups: [batch], apiVersions: ["*"], resources: [cronjobs], operations: [UPDATE]}
  matchConditions:
    - name: by-tagwake-on-a-workload-that-follows-no-tag
      expression: >-
        !(has(oldObject.metadata.annotations) &&
        ('tagwake.dev/follow' in oldObject.metadata.annotations ||
        'image.openshift.io/triggers' in oldObject.metadata.annotations)) &&
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:[^:]*tagwake[^:]*-(indexer|reactor)$')
  validations:
    - expression: "false"
      message: tagwake may change only the workloads that follow a tag
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: followers.tagwake.dev
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
spec:
  policyName: followers.tagwake.dev
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-view
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [tagwake.dev], resources: [followers, approvals], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-edit
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [tagwake.dev], resources: [approvals], verbs: [create, skip-gates]}
  # Commands leave an Event, and edit can create those only by their older name.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
# Bind this in a namespace, for someone who may approve releases there and may change nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-approver
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
rules:
  - {apiGroups: [tagwake.dev], resources: [approvals], verbs: [create, get, list, watch]}
  - {apiGroups: [tagwake.dev], resources: [followers], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
# An indexer believes the name in an Approval only if it has seen the policy, and one that has a Role alone must see it too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tagwake-policy-reader
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [approvals.tagwake.dev]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tagwake-policy-reader
  labels:
    app.kubernetes.io/name: tagwake
    app.kubernetes.io/component: definitions
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tagwake-policy-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts"}
