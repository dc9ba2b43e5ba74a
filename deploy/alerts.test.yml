# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  # A healthy sidecar on the embedded store, which has no quota.
  - interval: 1m
    input_series:
      - { series: 'leasegate_longest_wait_seconds{job="leasegate", instance="a"}', values: 20x20 }
      - { series: 'leasegate_ready{job="leasegate", instance="a"}', values: 1x20 }
      - { series: 'up{job="leasegate", instance="a"}', values: 1x20 }
      - { series: 'leasegate_lease_losses_total{job="leasegate", instance="a", reason="expired"}', values: 3x20 }
      - { series: 'leasegate_lease_losses_total{job="leasegate", instance="a", reason="revoked"}', values: 0+5x20 }
      - { series: 'leasegate_lapsed_turns_total{job="leasegate", instance="a"}', values: 1x20 }
      - { series: 'leasegate_paimon_commits_total{job="leasegate", instance="a", outcome="unknown"}', values: 0x20 }
      - { series: 'leasegate_store_request_seconds_bucket{job="leasegate", instance="a", le="0.25"}', values: 0+100x20 }
      - { series: 'leasegate_store_request_seconds_bucket{job="leasegate", instance="a", le="1.0"}', values: 0+100x20 }
      - { series: 'leasegate_store_request_seconds_bucket{job="leasegate", instance="a", le="+Inf"}', values: 0+100x20 }
      - { series: 'leasegate_mirror_behind_seconds{job="leasegate", instance="a"}', values: 0x20 }
      - { series: 'leasegate_store_size_bytes{job="leasegate", instance="a"}', values: 900x20 }
      - { series: 'leasegate_store_quota_bytes{job="leasegate", instance="a"}', values: 0x20 }
      - { series: 'leasegate_store_alarms{job="leasegate", instance="a"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  # A sidecar that serves, with everything else wrong.
  - interval: 1m
    input_series:
      - { series: 'leasegate_longest_wait_seconds{job="leasegate", instance="a"}', values: 0+60x20 }
      - { series: 'leasegate_ready{job="leasegate", instance="a"}', values: 1x20 }
      - { series: 'up{job="leasegate", instance="a"}', values: 1x20 }
      - { series: 'leasegate_lease_losses_total{job="leasegate", instance="a", reason="expired"}', values: 0+5x20 }
      - { series: 'leasegate_lease_losses_total{job="leasegate", instance="a", reason="revoked"}', values: 0+5x20 }
      - { series: 'leasegate_lapsed_turns_total{job="leasegate", instance="a"}', values: 0+1x20 }
      - { series: 'leasegate_paimon_commits_total{job="leasegate", instance="a", outcome="unknown"}', values: 0x14 1x5 }
      - { series: 'leasegate_store_request_seconds_bucket{job="leasegate", instance="a", le="0.25"}', values: 0+50x20 }
      - { series: 'leasegate_store_request_seconds_bucket{job="leasegate", instance="a", le="1.0"}', values: 0+100x20 }
      - { series: 'leasegate_store_request_seconds_bucket{job="leasegate", instance="a", le="+Inf"}', values: 0+100x20 }
      - { series: 'leasegate_mirror_behind_seconds{job="leasegate", instance="a"}', values: 5x20 }
      - { series: 'leasegate_store_size_bytes{job="leasegate", instance="a"}', values: 900x20 }
      - { series: 'leasegate_store_quota_bytes{job="leasegate", instance="a"}', values: 1000x20 }
      - { series: 'leasegate_store_alarms{job="leasegate", instance="a"}', values: 1x20 }
      - { series: 'leasegate_metadata_refused_total{job="leasegate", instance="a"}', values: 0+1x20 }
      - { series: 'leasegate_quota_refusals_total{job="leasegate", instance="a", token="etl", quota="leases"}', values: 0+1x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasegateQueueStuck"}', value: 1 }
          - { labels: '{alertname="LeasegateLeasesExpiring"}', value: 1 }
          - { labels: '{alertname="LeasegateTurnsLapsing"}', value: 1 }
          - { labels: '{alertname="LeasegateCommitsInDoubt"}', value: 1 }
          - { labels: '{alertname="LeasegateStoreSlow"}', value: 1 }
          - { labels: '{alertname="LeasegateMirrorBehind"}', value: 1 }
          - { labels: '{alertname="LeasegateStoreNearQuota"}', value: 1 }
          - { labels: '{alertname="LeasegateMetadataRefused"}', value: 1 }
          - { labels: '{alertname="LeasegateQuotaReached"}', value: 1 }
          - { labels: '{alertname="LeasegateStoreAlarm"}', value: 1 }

  # The old queue in the mirror of a sidecar that is cut off is not a stuck table.
  - interval: 1m
    input_series:
      - { series: 'leasegate_ready{job="leasegate", instance="a"}', values: 0x20 }
      - { series: 'leasegate_longest_wait_seconds{job="leasegate", instance="a"}', values: 0+60x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasegateNotReady"}', value: 1 }

  # A full disk raises no alarm.
  - interval: 1m
    input_series:
      - { series: 'leasegate_store_alarms{job="leasegate", instance="a"}', values: 0x20 }
      - { series: 'leasegate_store_errors_total{job="leasegate", instance="a", reason="full"}', values: 0+1x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasegateStoreAlarm"}', value: 1 }

  # A writer by path lost a race.
  - interval: 1m
    input_series:
      - { series: 'leasegate_paimon_foreign_files_total{job="leasegate", instance="a", outcome="set_aside"}', values: 0x15 1x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasegateFileSetAside"}', value: 1 }

  # An Iceberg catalog left a commit unanswered.
  - interval: 1m
    input_series:
      - { series: 'leasegate_paimon_commits_total{job="leasegate", instance="a", outcome="unknown"}', values: 0x20 }
      - { series: 'leasegate_iceberg_commits_total{job="leasegate", instance="a", outcome="unknown"}', values: 0x15 1x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasegateCommitsInDoubt"}', value: 1 }

  # A dead sidecar.
  - interval: 1m
    input_series:
      - { series: 'up{job="leasegate", instance="a"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasegateDown"}', value: 1 }
