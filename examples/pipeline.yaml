# Two services and a migration, which are released as one commit. docs/pipelines.md goes through it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  annotations:
    tagwake.dev/follow: "*"
    tagwake.dev/rollout: |
      group: core
      before: cronjob/migrate
      onFailure: rollback
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - {name: api, image: "ghcr.io/acme/api:main"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  annotations:
    tagwake.dev/follow: "*"
    tagwake.dev/rollout: |
      group: core
      onFailure: rollback
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - {name: worker, image: "ghcr.io/acme/worker:main"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: migrate
  annotations:
    tagwake.dev/follow: "*"
    tagwake.dev/rollout: "group: core"
spec:
  suspend: true # it only lends its template
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0 # or Kubernetes itself tries a failed migration six more times
      activeDeadlineSeconds: 900
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: migrate, image: "ghcr.io/acme/migrate:main"}
