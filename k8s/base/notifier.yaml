# It idles until the Secret tagwake-notify has a URL. See docs/notifications.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tagwake-notifier
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tagwake-notifier
spec:
  replicas: 1 # a second would only stand by
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: notifier}
    spec:
      serviceAccountName: tagwake-notifier
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set TAGWAKE_* variables
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tagwake
          image: registry.example/tagwake
          args: [notifier, "--listen=:8080"]
          envFrom:
            - configMapRef: {name: tagwake}
            - secretRef: {name: tagwake-kafka, optional: true}
            - secretRef: {name: tagwake-notify, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            # The kubelet takes only the user from the image. On the pod, containerd refuses a group with no user.
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
