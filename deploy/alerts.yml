# Prometheus alert rules for Leasegate. docs/observability.md says what to do about each.
#
# They take one `job` to be the sidecars of one store. LeasegateDown expects its name to start with
# "leasegate"; change the selector if yours does not.
groups:
  - name: leasegate
    rules:
      - alert: LeasegateDown
        expr: up{job=~"leasegate.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: LeasegateNotReady
        expr: leasegate_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} grants and renews nothing; its /readyz says why."

      - alert: LeasegateQueueStuck
        expr: max by (job) (leasegate_longest_wait_seconds and leasegate_ready == 1) > 120
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A caller has waited for {{ $value | humanizeDuration }}; /ui shows who holds the lease."

      - alert: LeasegateLeasesExpiring
        expr: sum by (job) (increase(leasegate_lease_losses_total{reason="expired"}[10m])) > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Leases keep expiring: their holders crash, pause or cannot reach a sidecar."

      - alert: LeasegateTurnsLapsing
        expr: sum by (job) (increase(leasegate_lapsed_turns_total[10m])) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Writers do not commit within their turns; the log names the tables."

      - alert: LeasegateCommitsInDoubt
        expr: >-
          sum by (job) (increase(leasegate_paimon_commits_total{outcome="unknown"}[10m])) > 0
          or sum by (job) (increase(leasegate_iceberg_commits_total{outcome="unknown"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A commit was answered with 500, and may or may not have been published."

      - alert: LeasegateFileSetAside
        expr: sum by (job) (increase(leasegate_paimon_foreign_files_total{outcome="set_aside"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A write that bypassed the catalog is not part of its table; the log names the file."

      - alert: LeasegateStoreSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(leasegate_store_request_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The store is slow to answer {{ $labels.instance }}, so short leases are at risk."

      - alert: LeasegateMirrorBehind
        expr: leasegate_mirror_behind_seconds > 2
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The watch of {{ $labels.instance }} is behind, so hand-offs and expiries are late."

      - alert: LeasegateStoreNearQuota
        expr: max by (job) (leasegate_store_size_bytes / (leasegate_store_quota_bytes > 0)) > 0.8
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "etcd is at {{ $value | humanizePercentage }} of its quota; compact and defragment it."

      - alert: LeasegateMetadataRefused
        expr: sum by (job) (increase(leasegate_metadata_refused_total[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "etcd is nearly full, so writes of metadata are refused to keep room for leases."

      - alert: LeasegateQuotaReached
        expr: sum by (job, token, quota) (increase(leasegate_quota_refusals_total[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The token {{ $labels.token }} keeps reaching its quota of {{ $labels.quota }}."

      - alert: LeasegateStoreAlarm
        expr: >-
          max by (job) (leasegate_store_alarms) > 0
          or sum by (job) (increase(leasegate_store_errors_total{reason="full"}[5m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The store is full or has raised an alarm; `etcdctl alarm list` names it."
