apiVersion: v1
kind: ServiceAccount
metadata:
  name: tagwake-indexer
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tagwake-indexer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: indexer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: indexer}
    spec:
      serviceAccountName: tagwake-indexer
      enableServiceLinks: false # they would set TAGWAKE_* variables
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: indexer}
      containers:
        - name: tagwake
          image: registry.example/tagwake
          args: [indexer, "--listen=:8080"]
          envFrom:
            - configMapRef: {name: tagwake}
            - secretRef: {name: tagwake-kafka, optional: true}
            - secretRef: {name: tagwake-hooks, optional: true}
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
  name: tagwake-indexer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: indexer}
---
apiVersion: v1
kind: Service
metadata:
  name: tagwake-indexer
spec:
  selector: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: indexer}
  ports:
    - {name: http, port: 80, targetPort: http}
