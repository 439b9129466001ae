# For compose.yaml.
global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: tagwake
    static_configs:
      - targets: ["indexer:8080", "reactor:8080", "notifier:8080"]
