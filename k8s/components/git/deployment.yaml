apiVersion: v1
kind: ServiceAccount
metadata:
  name: tagwake-committer
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tagwake-committer
spec:
  replicas: 1 # a second would only race it
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: committer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tagwake, app.kubernetes.io/component: committer}
    spec:
      serviceAccountName: tagwake-committer
      enableServiceLinks: false # they would set TAGWAKE_* variables
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tagwake
          image: registry.example/tagwake
          args: [committer, "--listen=:8080", --git-config=/git/git.yaml]
          envFrom:
            - configMapRef: {name: tagwake}
            - secretRef: {name: tagwake-kafka, optional: true}
            - secretRef: {name: tagwake-git, optional: true}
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
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            # The kubelet takes only the user from the image. On the pod, containerd refuses a group with no user.
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: git, mountPath: /git, readOnly: true}
            - {name: git-files, mountPath: /git-files, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: git
          configMap: {name: tagwake-git}
        - name: git-files
          secret: {secretName: tagwake-git-files, optional: true}
        - name: tmp # clones and renders
          emptyDir: {sizeLimit: 4Gi}
