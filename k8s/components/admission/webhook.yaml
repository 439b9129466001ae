apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tagwake.tagwake # kustomize would take plain `tagwake` in a role for the ConfigMap, and add its hash
  annotations:
    admissions.enforcer/disabled: "true" # or AKS rewrites namespaceSelector, and each apply conflicts with that (Azure/AKS#4002)
webhooks:
  - name: images.tagwake.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # With the webhook down, writes go through, and the reactor sets the image back.
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    # The webhook adds its secret path and, for a certificate of its own, the caBundle.
    clientConfig:
      service: {namespace: tagwake, name: tagwake-admission}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [tagwake, kube-system]}
    matchConditions:
      - name: follows-a-tag
        expression: >-
          has(object.metadata.annotations) &&
          ('tagwake.dev/follow' in object.metadata.annotations ||
          'image.openshift.io/triggers' in object.metadata.annotations)
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [cronjobs, jobs]
        operations: [CREATE, UPDATE]
