# Unit tests of monitoring/alerts.yaml, for promtool. Each asks which alerts are firing.
rule_files: [../../monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x1500}
      - {series: 'tagwake_leader{pod="standby"}', values: 0x60}
      - {series: 'tagwake_triggers{state="current"}', values: 9x60}
      - {series: 'tagwake_triggers{state="broken"}', values: 0x60}
      - {series: 'tagwake_topic_lag{topic="images"}', values: 5x60}
      - {series: 'tagwake_topic_reachable', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: no leader and no reactor
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TagwakeNoLeader"}', value: 1}
          - {labels: '{alertname="TagwakeNoReactor"}', value: 1}
  - name: the broker
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x1500}
      - {series: 'tagwake_triggers{state="current"}', values: 9x60}
      - {series: 'tagwake_topic_lag{topic="triggers"}', values: 5000x60}
      - {series: 'tagwake_topic_reachable', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TagwakeLagging"}', value: 1}
          - {labels: '{alertname="TagwakeOutOfTouch"}', value: 1}
  - name: triggers in trouble
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x1500}
      - {series: 'tagwake_triggers{state="contested"}', values: 1x60}
      - {series: 'tagwake_triggers{state="broken"}', values: 1x60}
      - {series: 'tagwake_triggers{state="registry-error"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="TagwakePatchesFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="TagwakePatchesFailing"}', value: 1}
          - {labels: '{alertname="TagwakeTriggersBroken"}', value: 1}
          - {labels: '{alertname="TagwakeRegistryErrors"}', value: 1}
  - name: a pause that outlasts a rebalance
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x1500}
      - {series: 'tagwake_triggers{state="paused"}', values: 1x600 0 1x900}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 24h5m
        exp_samples:
          - {labels: '{alertname="TagwakeLongPause"}', value: 1}
  - name: records that are refused or unreadable
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="held"}', values: 1x60}
      - {series: 'tagwake_refused_records_total', values: 0+4x10 40x50}
      - {series: 'tagwake_unreadable_records_total', values: 0+1x10 10x50}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TagwakeRecordsRefused"}', value: 1}
          - {labels: '{alertname="TagwakeRecordsUnreadable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: stalls, late polls and a clock that is off
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="current"}', values: 1x60}
      - {series: 'tagwake_event_loop_lag_seconds_count', values: 0+240x60}
      - {series: 'tagwake_event_loop_lag_seconds_bucket{le="1.0"}', values: 0+239x20 5020+240x40}
      - {series: 'tagwake_poll_delay_seconds', values: 70x20 0x40}
      - {series: 'tagwake_clock_skew_seconds', values: 30x20 0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="TagwakeStalling"}', value: 1}
          - {labels: '{alertname="TagwakePollsBehind"}', value: 1}
          - {labels: '{alertname="TagwakeClockSkew"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  - name: a failure that is taken back at once, and an undo by hand
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="gated"}', values: 1x60}
      - {series: 'tagwake_workloads{health="failed"}', values: 0x9 1 0x50}
      - {series: 'tagwake_workloads{health="rolling"}', values: 3x60}
      - {series: 'tagwake_rollbacks_total{cause="failure"}', values: 0x10 1x50}
      - {series: 'tagwake_rollbacks_total{cause="undo"}', values: 0x35 1x25}
      - {series: 'tagwake_missing_rights{resource="pods"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TagwakeRolledBack"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []
  - name: a failure that stays, an exposed workload and a missing right
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_workloads{health="failed"}', values: 1x20 0x40}
      - {series: 'tagwake_triggers{state="exposed"}', values: 1x20 0x40}
      - {series: 'tagwake_missing_rights{resource="pods"}', values: 1x20 0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, resource) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TagwakeRolloutFailed"}', value: 1}
          - {labels: '{alertname="TagwakeWorkloadExposed"}', value: 1}
          - {labels: '{alertname="TagwakeRightsMissing", resource="pods"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
  - name: a release that has waited for over a week, through a rebalance
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="gated"}', values: 2x60}
      - {series: 'tagwake_gate_wait_seconds{gate="window"}', values: 500000+60x60}
      - {series: 'tagwake_gate_wait_seconds{gate="approval"}', values: 604500+60x14 0 605460+60x14 0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, gate) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="TagwakeLongWait", gate="approval"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []
  - name: a target that is away, and one that refuses an event
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="current"}', values: 2x60}
      - {series: 'tagwake_notify_failing{target="TAGWAKE_NOTIFY[1]"}', values: 1x20 0x40}
      - {series: 'tagwake_notifications_total{target="TAGWAKE_NOTIFY[2]", outcome="dropped"}', values: 0x9 1x50}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname, target) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TagwakeNotifyFailing", target="TAGWAKE_NOTIFY[1]"}', value: 1}
          - {labels: '{alertname="TagwakeNotificationsDropped", target="TAGWAKE_NOTIFY[2]"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: a repository that is away for a while
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="current"}', values: 2x60}
      - {series: 'tagwake_git_failing{repository="ops"}', values: 1x20 0x40}
    promql_expr_test:
      - expr: count by (alertname, repository) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TagwakeGitFailing", repository="ops"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: outcomes that are written, and then some that are lost
    interval: 1m
    input_series:
      - {series: 'tagwake_leader', values: 1x60}
      - {series: 'tagwake_triggers{state="current"}', values: 2x60}
      - {series: 'tagwake_outcomes_total{fate="written"}', values: 0+5x60}
      - {series: 'tagwake_outcomes_total{fate="lost"}', values: 0x9 3x50}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TagwakeOutcomesLost"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
