# Prometheus rules for poolroll's workers. Every worker shows the same gauges, so each rule takes the highest.
groups:
  - name: poolroll
    rules:
      - alert: PoolrollPoolStuck
        expr: max by (upgrade, cluster, pool) (poolroll_pool_stuck_seconds) > 0
        labels: {severity: warning}
        annotations:
          summary: A drain or a check of {{ $labels.cluster }}/{{ $labels.pool }} is stuck. Run poolroll status {{ $labels.upgrade }}.
      - alert: PoolrollStageUnwell
        expr: max by (upgrade) (poolroll_upgrade_stuck_seconds) > 0
        labels: {severity: warning}
        annotations:
          summary: A check or a workload keeps failing in a stage's wait. Run poolroll status {{ $labels.upgrade }}.
      - alert: PoolrollFailed
        expr: max by (upgrade, kind) (poolroll_upgrade_phase{phase="failed"}) == 1 unless on (upgrade) poolroll_upgrade_only_skipped == 1
        labels: {severity: critical}
        annotations:
          summary: The latest run of {{ $labels.upgrade }} has failed. Run poolroll status {{ $labels.upgrade }}.
      - alert: PoolrollLeftSomeOut
        expr: max by (upgrade) (poolroll_upgrade_only_skipped) == 1
        labels: {severity: warning}
        annotations:
          summary: The latest run of {{ $labels.upgrade }} has left out blocked pools or skipped nodes. Run poolroll status {{ $labels.upgrade }}.
      - alert: PoolrollAwaitsPerson
        expr: max by (upgrade) (poolroll_upgrade_awaits_person) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upgrade }} has waited four hours for a person. Run poolroll status {{ $labels.upgrade }}."
      - alert: PoolrollNoProgress
        expr: |
          max by (upgrade, cluster, pool) (poolroll_pool_nodes_left)
            == max by (upgrade, cluster, pool) (poolroll_pool_nodes_left offset 1h)
          and max by (upgrade, cluster, pool) (poolroll_pool_phase{phase="running"})
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.pool }} has finished no node for hours. Run poolroll status {{ $labels.upgrade }}."
      # Workers that scale to zero set this off. Remove it if yours do.
      - alert: PoolrollBlind
        expr: absent(poolroll_status_readable == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No worker can read the upgrades from Temporal, so the other alerts are silent.
