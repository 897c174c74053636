# promtool test rules deploy/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - name: two workers make one alert, which clears
    interval: 5m
    input_series:
      - {series: 'poolroll_pool_stuck_seconds{instance="a", upgrade="patch", cluster="east", pool="apps"}', values: 0 300 600 0}
      - {series: 'poolroll_pool_stuck_seconds{instance="b", upgrade="patch", cluster="east", pool="apps"}', values: 0 301 601 0}
      - {series: 'poolroll_upgrade_stuck_seconds{upgrade="patch"}', values: 0 0 300 0}
      - {series: 'poolroll_upgrade_phase{upgrade="patch", kind="rollback", phase="failed"}', values: 0 0 0 1}
      - {series: 'poolroll_upgrade_phase{upgrade="patch", kind="rollback", phase="running"}', values: 1 1 1 0}
      - {series: 'poolroll_upgrade_phase{upgrade="monthly", kind="upgrade", phase="failed"}', values: 1 1 1 1}
      - {series: 'poolroll_upgrade_only_skipped{upgrade="monthly"}', values: 1 1 1 1}
    alert_rule_test:
      - alertname: PoolrollLeftSomeOut
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: monthly}
            exp_annotations: {summary: The latest run of monthly has left out blocked pools or skipped nodes. Run poolroll status monthly.}
      - {alertname: PoolrollPoolStuck, eval_time: 0m}
      - alertname: PoolrollPoolStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: patch, cluster: east, pool: apps}
            exp_annotations: {summary: A drain or a check of east/apps is stuck. Run poolroll status patch.}
      - {alertname: PoolrollPoolStuck, eval_time: 15m}
      - {alertname: PoolrollStageUnwell, eval_time: 5m}
      - alertname: PoolrollStageUnwell
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: patch}
            exp_annotations: {summary: A check or a workload keeps failing in a stage's wait. Run poolroll status patch.}
      - {alertname: PoolrollFailed, eval_time: 10m}
      - alertname: PoolrollFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, upgrade: patch, kind: rollback}
            exp_annotations: {summary: The latest run of patch has failed. Run poolroll status patch.}

  - name: only a pool that runs and finishes nothing is slow
    interval: 5m
    input_series:
      - {series: 'poolroll_pool_nodes_left{upgrade="patch", cluster="east", pool="still"}', values: 6+0x60}
      - {series: 'poolroll_pool_phase{upgrade="patch", cluster="east", pool="still", phase="running"}', values: 1+0x60}
      - {series: 'poolroll_pool_nodes_left{upgrade="patch", cluster="east", pool="moving"}', values: 60-1x60}
      - {series: 'poolroll_pool_phase{upgrade="patch", cluster="east", pool="moving", phase="running"}', values: 1+0x60}
      - {series: 'poolroll_pool_nodes_left{upgrade="patch", cluster="east", pool="paused"}', values: 6+0x60}
      - {series: 'poolroll_pool_phase{upgrade="patch", cluster="east", pool="paused", phase="paused"}', values: 1+0x60}
      - {series: 'poolroll_upgrade_awaits_person{upgrade="patch"}', values: 1+0x60}
    alert_rule_test:
      - {alertname: PoolrollNoProgress, eval_time: 2h}
      - alertname: PoolrollNoProgress
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: patch, cluster: east, pool: still}
            exp_annotations: {summary: east/still has finished no node for hours. Run poolroll status patch.}
      - {alertname: PoolrollAwaitsPerson, eval_time: 3h}
      - alertname: PoolrollAwaitsPerson
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: patch}
            exp_annotations: {summary: patch has waited four hours for a person. Run poolroll status patch.}

  - name: one worker that can read is enough
    interval: 5m
    input_series:
      - {series: 'poolroll_status_readable{instance="a"}', values: 0+0x9}
      - {series: 'poolroll_status_readable{instance="b"}', values: 1+0x4 0+0x4}
    alert_rule_test:
      - {alertname: PoolrollBlind, eval_time: 20m}
      - alertname: PoolrollBlind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No worker can read the upgrades from Temporal, so the other alerts are silent."}
