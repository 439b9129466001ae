"""Every metric. No label holds a workload's or an image's name, so the number of series is bounded."""

from prometheus_client import Counter, Gauge, Histogram

BUILD_INFO = Gauge("tagwake_build_info", "Always 1. Its label is the version of this process.", ["version"])
DELTAS = Counter("tagwake_deltas_total", "Trigger entries published, by delta type.", ["type"])
TRIGGERS = Gauge("tagwake_triggers", "Triggers in this reactor's partitions, by state.", ["state"])
GATED_TRIGGERS = Gauge("tagwake_gated_triggers", "Triggers in this reactor's partitions that a gate holds.", ["gate"])
GATE_WAIT = Gauge("tagwake_gate_wait_seconds", "The age of the oldest release that a gate holds.", ["gate"])
WORKLOADS = Gauge("tagwake_workloads", "Workloads in this reactor's partitions, by health.", ["health"])
ROLLBACKS = Counter("tagwake_rollbacks_total", "Releases that a reactor took back or saw undone, by cause.", ["cause"])
MISSING_RIGHTS = Gauge("tagwake_missing_rights", "1 while this process lacks a right that it needs.", ["resource"])
IMAGE_EVENTS = Counter("tagwake_image_events_total", "Image events, by source and outcome.", ["source", "outcome"])
OUTCOMES = Counter("tagwake_outcomes_total", "Outcomes that the indexer found, by their fate.", ["fate"])
PATCHES = Counter("tagwake_patches_total", "Patches, by outcome.", ["outcome"])
REACTION = Histogram(
    "tagwake_reaction_seconds",
    "From a record reaching the reactor to the API server accepting the patch.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300),
)
QUEUE_DEPTH = Gauge("tagwake_queue_depth", "Workloads waiting for a worker.")
TOPIC_LAG = Gauge("tagwake_topic_lag", "Offsets between this process and the end of a topic.", ["topic"])
TOPIC_REACHABLE = Gauge("tagwake_topic_reachable", "1 while this process is in touch with a topic.", ["topic"])
UNREADABLE = Counter("tagwake_unreadable_records_total", "Records that were skipped.", ["topic"])
REFUSED_RECORDS = Counter("tagwake_refused_records_total", "Records that the broker refused for good.", ["topic"])
WATCH_RESTARTS = Counter("tagwake_watch_restarts_total", "Watches started again, by cause.", ["resource", "cause"])
POLL_DELAY = Gauge("tagwake_poll_delay_seconds", "How long the oldest unanswered poll has waited beyond one interval.")
CLOCK_SKEW = Gauge("tagwake_clock_skew_seconds", "How far the leading indexer's clock is ahead of the broker's.")
UNFOLLOWED_DROPPED = Counter(
    "tagwake_unfollowed_tags_dropped_total", "Tags that nothing follows, dropped at the limit."
)
LOOP_LAG = Histogram(
    "tagwake_event_loop_lag_seconds",
    "How late the event loop ran a timer, which is how long everything else waited too.",
    buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15),
)
LEADER = Gauge("tagwake_leader", "1 while this process is the indexer that watches and polls.")
REGISTRY_REQUESTS = Counter("tagwake_registry_requests_total", "Questions put to registries, by outcome.", ["outcome"])
KUBERNETES_EVENTS = Counter("tagwake_kubernetes_events_total", "Kubernetes Events, by outcome.", ["outcome"])
FOLLOWER_WRITES = Counter("tagwake_follower_writes_total", "Writes of Followers, by outcome.", ["outcome"])
ADMISSIONS = Counter("tagwake_admissions_total", "Admission reviews, by outcome.", ["outcome"])
NOTIFICATIONS = Counter("tagwake_notifications_total", "Attempts to notify, by outcome.", ["target", "outcome"])
NOTIFY_FAILING = Gauge("tagwake_notify_failing", "1 while a delivery to a target is being tried again.", ["target"])
NOTIFY_BACKLOG = Gauge("tagwake_notify_backlog", "Outcomes that the notifier is not done with, by target.", ["target"])
PROMETHEUS_QUERIES = Counter("tagwake_prometheus_queries_total", "Queries for checks, by outcome.", ["outcome"])
JOBS_MADE = Counter("tagwake_jobs_total", "Jobs that were made, by the key of the rollout rules that asked.", ["role"])
COMMITS = Counter("tagwake_commits_total", "Pushes to the branches that are applied, by outcome.", ["outcome"])
PULL_REQUESTS = Counter("tagwake_pull_requests_total", "Pull requests that were opened, updated or closed.", ["action"])
GIT_FAILING = Gauge("tagwake_git_failing", "1 while a repository cannot be read or written.", ["repository"])
