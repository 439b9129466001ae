apiVersion: v1
kind: ServiceAccount
metadata:
  name: tagwake-admission
---
# The webhook fills this with its path secret and its certificate, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: tagwake-admission
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tagwake-admission
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: admission}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: admission}
    spec:
      serviceAccountName: tagwake-admission
      enableServiceLinks: false # they would set TAGWAKE_* variables
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: admission}
      containers:
        - name: tagwake
          image: registry.example/tagwake
          args: [admission, "--listen=:10250", --keep-in=tagwake-admission, --webhook-configuration=tagwake.tagwake]
          envFrom:
            - configMapRef: {name: tagwake}
          ports:
            - {name: https, containerPort: 10250} # a private GKE control plane reaches only this and 443
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {memory: 256Mi}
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
  name: tagwake-admission
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: admission}
---
apiVersion: v1
kind: Service
metadata:
  name: tagwake-admission
spec:
  selector: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: admission}
  ports:
    - {name: https, port: 443, targetPort: https}
