# tagwake on Redpanda, against the cluster in ./kubeconfig. See docs/install.md.
x-tagwake: &tagwake
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp] # a kubeconfig's inline certificates are written there
  cap_drop: [ALL]
  user: ${TAGWAKE_USER:-65532} # someone who may read ./kubeconfig
  environment: &settings
    TAGWAKE_BROKERS: redpanda:9092
    TAGWAKE_KUBECONFIG: /kubeconfig
    TAGWAKE_DRY_RUN: ${TAGWAKE_DRY_RUN:-false}
  volumes:
    - {type: bind, source: ./kubeconfig, target: /kubeconfig, read_only: true}
  depends_on:
    redpanda: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 5s
    start_period: 30s

services:
  redpanda:
    image: redpandadata/redpanda:v26.2.7
    restart: unless-stopped
    command:
      - redpanda
      - start
      - --smp=1
      - --overprovisioned
      - --reserve-memory=0M
      - --check=false
      # With developer_mode in its configuration, rpk picks the dev-container mode unasked, which skips fsync and caches
      # writes. Explicit settings win over that mode (rpk's cli/redpanda/start.go).
      - --unsafe-bypass-fsync=false
      - --set
      - redpanda.write_caching_default=disabled
      # Redpanda's own listeners, on Compose's default network, which is IPv4.
      - --kafka-addr=internal://0.0.0.0:9092,external://0.0.0.0:19092
      - --advertise-kafka-addr=internal://redpanda:9092,external://127.0.0.1:19092
      - --set
      - redpanda.auto_create_topics_enabled=false # they would not be compacted
    ports: ["127.0.0.1:19092:19092"]
    volumes: ["redpanda:/var/lib/redpanda/data"]
    healthcheck:
      test: [CMD-SHELL, "rpk cluster health | grep -E 'Healthy:.+true'"]
      interval: 5s
      start_period: 30s

  indexer:
    <<: *tagwake
    command: [indexer]
    environment: # add a line for each TAGWAKE_HOOK_SECRET_VENDOR
      <<: *settings
      TAGWAKE_HOOK_SECRET: ${TAGWAKE_HOOK_SECRET:-}
      TAGWAKE_READ_TOKEN: ${TAGWAKE_READ_TOKEN:-}
      TAGWAKE_TOKEN: ${TAGWAKE_TOKEN:-}
      TAGWAKE_REQUIRE_NAMESPACE_RULES: ${TAGWAKE_REQUIRE_NAMESPACE_RULES:-true}
    ports: ["127.0.0.1:8080:8080"]

  reactor:
    <<: *tagwake
    command: [reactor]

  notifier:
    <<: *tagwake
    command: [notifier]
    environment: # add a line for each TAGWAKE_NOTIFY_NAME
      TAGWAKE_BROKERS: redpanda:9092
      TAGWAKE_NOTIFY: ${TAGWAKE_NOTIFY:-}
    volumes: [] # it needs no kubeconfig

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/monitoring/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: ["./monitoring:/monitoring:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 5s

volumes:
  redpanda:
  prometheus:
