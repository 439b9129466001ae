# Three ways to follow a tag. `make demo` applies this file, with its own registry in place of registry.example.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    tagwake.dev/follow: "*" # each container follows the tag it names
    tagwake.dev/rollout: "soak: 0.5s" # for the demo; by default new pods must stay ready for 30 s
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.example/acme/web:prod
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
  namespace: shop
  annotations:
    tagwake.dev/follow: |
      worker=registry.example/acme/worker semver:>=1.4 <2
    tagwake.dev/overrides: |
      {"labelsOverrider": [{"operator": "add", "value": {"app.kubernetes.io/version": "{tag}"}}]}
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: registry.example/acme/worker:1.4.0
          resources:
            requests: {cpu: 250m, memory: 64Mi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: shop
  annotations:
    image.openshift.io/triggers: |
      [{"from": {"kind": "DockerImage", "name": "registry.example/acme/web:prod"},
        "fieldPath": "spec.jobTemplate.spec.template.spec.containers[?(@.name==\"report\")].image"}]
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: placeholder
