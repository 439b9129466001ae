# Written by `make generate` from monitoring/alerts.yaml.
groups:
  - name: tagwake
    rules:
      - alert: TagwakeNoLeader
        expr: absent(tagwake_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No indexer leads, so nothing is watched or polled.
          action: Check that an indexer runs, and read its log for the Lease or the broker.
      - alert: TagwakeNoReactor
        expr: absent(tagwake_triggers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No reactor runs, so nothing is patched.
          action: Check the reactor's pods, and read their log for the broker or the API server.
      - alert: TagwakeLagging
        expr: max by (topic) (tagwake_topic_lag) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A process is far behind on a topic.
          action: Check the broker and the pod's CPU; for the triggers topic, add reactors.
      - alert: TagwakeOutOfTouch
        expr: min(tagwake_topic_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A process cannot reach the broker, so it does not see new images.
          action: Check the broker, and the network and credentials of the pod that is not ready.
      - alert: TagwakeStalling
        expr: >-
          sum by (instance) (increase(tagwake_event_loop_lag_seconds_count[10m]))
          - sum by (instance) (increase(tagwake_event_loop_lag_seconds_bucket{le=~"1|1.0"}[10m])) > 2
        labels: {severity: warning}
        annotations:
          summary: A process has stood still for over a second, several times. A leader that does so loses its Lease.
          action: Check whether the pod's CPU is throttled or its node is overloaded, and raise its CPU request.
      - alert: TagwakePollsBehind
        expr: max(tagwake_poll_delay_seconds) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A registry cannot be asked about every tag within the poll interval, so pushes are noticed late.
          action: The leading indexer's log names it. Give it a hook and raise --poll-interval, or lift its rate limit.
      - alert: TagwakeClockSkew
        expr: max(abs(tagwake_clock_skew_seconds)) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The leading indexer's clock differs from the broker's, so events may be put in the wrong order.
          action: Check time synchronisation on the indexer's node and on the brokers.
      - alert: TagwakeRecordsRefused
        expr: sum(increase(tagwake_refused_records_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The broker refuses records, so some workloads or tags are not followed.
          action: Read the leading indexer's log, which names the records and the ACL or limit to change.
      - alert: TagwakeRecordsUnreadable
        expr: sum(increase(tagwake_unreadable_records_total[5m])) > 0 and sum(tagwake_triggers{state="held"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A reactor cannot read some records, and leaves those workloads alone.
          action: If the indexers are newer than the reactors, finish the upgrade. The reactor's log names each record.
      - alert: TagwakePatchesFailing
        expr: sum(tagwake_triggers{state=~"failing|contested"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Patches are refused, or another controller keeps undoing them.
          action: Find the workload with tagwake status -A; tagwake explain gives the refusal or the other manager.
      - alert: TagwakeTriggersBroken
        expr: sum(tagwake_triggers{state="broken"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A trigger cannot work as it is written.
          action: Run tagwake status -A, and mend the annotation that it names.
      - alert: TagwakeLongPause
        # A rebalance empties the gauge for a moment, which must not restart the day.
        expr: sum(max_over_time(tagwake_triggers{state="paused"}[10m])) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: Something has been paused for a day, and gets no new images.
          action: Find it with tagwake status -A, and run tagwake resume if the incident is over.
      - alert: TagwakeRegistryErrors
        expr: sum(tagwake_triggers{state="registry-error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A registry gives no answer for a followed tag.
          action: Run tagwake status -A --server URL for the cause, then mend the login, the name or the poll rate.
      - alert: TagwakeRolloutFailed
        # One that is rolled back is failed only for a moment, and has the next alert.
        expr: sum(tagwake_workloads{health="failed"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A rollout has failed, and has not been taken back.
          action: Find it with tagwake status -A --server URL; tagwake explain says why it stays, and how to go back.
      - alert: TagwakeRolledBack
        expr: sum(increase(tagwake_rollbacks_total{cause="failure"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A release failed, so it was rolled back and its digest rejected.
          action: Find the gated workload with tagwake status -A, and push a mended image or run tagwake approve.
      - alert: TagwakeLongWait
        # Longer than the wait for a weekly window. A rebalance empties the gauge for a moment.
        expr: max by (gate) (max_over_time(tagwake_gate_wait_seconds[5m])) > 7 * 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A gate has held a release for over a week.
          action: Find it with tagwake status -A --server URL, which says what it waits for and what opens the gate.
      - alert: TagwakeWorkloadExposed
        expr: sum(tagwake_triggers{state="exposed"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A workload may be running an image that was rejected or rolled back, and tagwake cannot set it back.
          action: Find it with tagwake status -A, and run the command that it names.
      - alert: TagwakeRightsMissing
        expr: max by (resource) (tagwake_missing_rights) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A service lacks a right that it should have. Its log says what does not work without it.
          action: Grant what the resource label names, as k8s/base/rbac.yaml does, or for a topic with the broker's ACLs.
      - alert: TagwakeOutcomesLost
        expr: sum(increase(tagwake_outcomes_total{fate="lost"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Outcomes could not be written, so history has a gap and nobody was notified of them. Rollouts go on.
          action: Read the cause in the leading indexer's log, and mend the outcomes topic, its ACLs or the broker.
      - alert: TagwakeGitFailing
        expr: max by (repository) (tagwake_git_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Git repository cannot be read or written. Its releases and its rollbacks wait.
          action: tagwake status -A gives the cause for each workload that waits. Mend the token, the branch or the server.
      - alert: TagwakeNotifyFailing
        expr: max by (target) (tagwake_notify_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A target takes no notifications. They wait for it, and are tried again.
          action: Read the cause in the notifier's log, and mend the target or its URL; tagwake notifier --test tries each.
      - alert: TagwakeNotificationsDropped
        expr: sum by (target) (increase(tagwake_notifications_total{outcome="dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A target has refused notifications for good, so they were dropped.
          action: The notifier's log names each, and tagwake history still has them. Check what the target accepts.
