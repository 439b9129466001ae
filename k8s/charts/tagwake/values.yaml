# An unknown key or a wrong type is an error. docs/install.md has examples.

image:
  # Required, and without a tag. No image is published, so build one and push it to your registry.
  repository: ""
  # By default the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  # Always, IfNotPresent or Never. By default Kubernetes chooses.
  pullPolicy: ""
  # The names of Secrets for pulling this image.
  pullSecrets: []

# The services' other flags (docs/reference.md), by their names without the leading dashes:
#   poll-interval: 30
#   allow-registry: [ghcr.io, registry.example]
settings: {}
# Variables that are not tagwake's own, such as HTTPS_PROXY. They are stored in a ConfigMap.
env: {}

# Watch only these namespaces, with a Role in each. They must exist. Empty: the whole cluster.
namespaces: []
# More kinds, as PLURAL.GROUP or PLURAL.GROUP=PATH, such as rollouts.argoproj.io. Each gets its rights and webhook rule.
extraKinds: []

# Followers and Approvals, with their policies and roles. They are cluster-wide, and `helm upgrade` keeps them current.
# They are left out if something else has installed them, or if `namespaces` is set and the webhook is off.
definitions:
  enabled: true

# The one pod's volume. It is not used with Kafka.
persistence:
  # Without it, a restart forgets announced tags, history, ages and proofs.
  enabled: true
  # A claim of your own. Otherwise the chart makes one, which `helm uninstall` keeps.
  existingClaim: ""
  # By default the cluster's. Choose block storage or a local disk, since SQLite is not safe on NFS or SMB.
  storageClass: ""
  size: 2Gi
  # The image's group. It is left out on OpenShift, which assigns one.
  fsGroup: 65532

kafka:
  # With brokers, indexers, reactors and a notifier run in place of the one pod. They need settings.cluster.
  brokers: []
  replicas: {indexer: 2, reactor: 2}

# The names of existing Secrets in the release's namespace. After changing one's content, restart the pods.
secrets:
  # Variables for the indexer: TAGWAKE_HOOK_SECRET or TAGWAKE_HOOK_SECRET_VENDOR for registries' hooks,
  # TAGWAKE_READ_TOKEN for --server, and TAGWAKE_TOKEN, which also announces. What has no secret stays closed.
  hooks: ""
  # Variables for the notifier: TAGWAKE_NOTIFY, and any TAGWAKE_NOTIFY_NAME.
  notify: ""
  # Variables for each service on Kafka: TAGWAKE_KAFKA_PASSWORD, and any other TAGWAKE_KAFKA_ setting.
  kafka: ""
  # Files for each service on Kafka, in /kafka. Name them in settings, as in kafka-ca: /kafka/ca.crt.
  kafkaFiles: ""
  # Files for the indexer and the webhook, in /registry, for the settings docker-config, registry-ca and signing-key.
  registryFiles: ""
  # Variables for the indexer: TAGWAKE_PROMETHEUS_TOKEN or TAGWAKE_PROMETHEUS_PASSWORD.
  prometheus: ""
  # Files for the indexer, in /prometheus, for the settings prometheus-ca and prometheus-token-file.
  prometheusFiles: ""
  # Variables for the committer: TAGWAKE_GIT_TOKEN_NAME, for each of git.repositories.
  git: ""
  # Files for the committer, in /git-files, for a repository's sshKey, knownHosts, signingKey, ca or githubApp.
  gitFiles: ""

# Log in to registries with the workloads' own pull secrets. It grants the right to read any Secret where tagwake watches.
workloadPullSecrets: false
# aws, gcp or azure: log in to that cloud's registries with the pod's identity. It needs settings.allow-registry.
cloudLogin: ""
serviceAccount:
  # For the accounts that ask registries, which are the indexer's and the webhook's.
  annotations: {}

# Public keys as PEM, by the names that `signedBy` uses: --set-file signingKeys.release=cosign.pub
signingKeys: {}

# The queries that `verify` may name, each with query, below or above, and interval. They need settings.prometheus.
checks: {}
# Where `before` and `verify` may run Jobs. Whoever can make a Job can use any Secret and account of its namespace.
jobNamespaces: []

git:
  # The repositories that `write: git` may change, by name, each with its url and paths (docs/gitops.md).
  repositories: {}
  # Read and wake Argo CD and Flux, in every namespace. Without it, each workload's rules need `git`.
  appliers: true

# Keeps an apply from undoing an image. Its configuration is cluster-wide, even with `namespaces`.
webhook:
  enabled: true
  replicas: 2
  # A private GKE control plane reaches pods only on 443 and 10250. On EKS Fargate the kubelet has 10250, so use 8443.
  port: 10250
  # By default the webhook makes and renews its own certificate. These two give it another.
  certManager: false
  # A TLS Secret for NAME-admission.NAMESPACE.svc. It needs caBundle, the PEM of the CA that signed it.
  existingSecret: ""
  caBundle: ""

monitoring:
  # A PodMonitor, a PrometheusRule and a dashboard for Grafana's sidecar. It needs the Prometheus Operator.
  enabled: false
  # For all three. kube-prometheus-stack looks for the name of its own release: {release: kube-prometheus-stack}.
  labels: {}
  # These two cover every tagwake that a Prometheus scrapes, so turn them off in a second release.
  alerts: true
  dashboard: true

# Limits ingress only. The indexer's port and the webhook's are open to all, and guarded by secrets.
networkPolicy:
  enabled: true
  # Where Prometheus runs.
  metricsNamespace: monitoring

# The one pod has the indexer's, or with git.repositories the committer's.
resources:
  indexer:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}
  reactor:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}
  notifier:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}
  admission:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 256Mi}
  committer:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# For every pod.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
