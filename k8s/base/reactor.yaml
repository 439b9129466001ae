apiVersion: v1
kind: ServiceAccount
metadata:
  name: tagwake-reactor
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tagwake-reactor
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: reactor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: reactor}
    spec:
      serviceAccountName: tagwake-reactor
      enableServiceLinks: false # they would set TAGWAKE_* variables
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: reactor}
      containers:
        - name: tagwake
          image: registry.example/tagwake
          args: [reactor, "--listen=:8080"]
          envFrom:
            - configMapRef: {name: tagwake}
            - secretRef: {name: tagwake-kafka, optional: true}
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
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            # The kubelet takes only the user from the image. On the pod, containerd refuses a group with no user.
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tagwake-reactor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: reactor}
