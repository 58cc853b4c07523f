# promtool test rules conf/examples/alerts-test.yml
#
# Each story lists every alert that fires at its end, so one that fires wrongly fails it too.
rule_files: [alerts.yml]
tests:
  - name: a healthy cluster is silent, through a quick restart
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", instance="m1"}', values: 1x26 0 1x2}
      - {series: 'up{job="holdfast", instance="m2"}', values: 1x30}
      - {series: 'up{job="holdfast-proxy", instance="p"}', values: 1x30}
      - {series: 'etcd_server_has_leader{job="holdfast", instance="m2"}', values: 1x30}
      - {series: 'etcd_server_leader_changes_seen_total{job="holdfast", instance="m2"}', values: 1x26 2x3}
      - {series: 'holdfast_alarm{job="holdfast", instance="m2", alarm="NOSPACE"}', values: 0x30}
      - {series: 'holdfast_voters{job="holdfast", instance="m2"}', values: 3x30}
      - {series: 'holdfast_failures_tolerated{job="holdfast", instance="m2"}', values: 1x26 0 1x2}
      - {series: 'holdfast_repairs_total{job="holdfast", instance="m2"}', values: 1x30}
      - {series: 'holdfast_state_kept_bytes{job="holdfast", instance="m2"}', values: 70x30}
      - {series: 'etcd_server_quota_backend_bytes{job="holdfast", instance="m2"}', values: 100x30}
      - {series: 'holdfast_proxy_ready{job="holdfast-proxy", instance="p"}', values: 1x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 28m, exp_samples: []}

  - name: a learner falls behind
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", instance="m1"}', values: 1x30}
      - {series: 'holdfast_learner_lag_seconds{job="holdfast", instance="m1", learner="d"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="HoldfastLearnerBehind"}', value: 1}]}

  - name: a dead member is not also a broken link
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", instance="m1"}', values: 0x30}
      - {series: 'up{job="holdfast", instance="m2"}', values: 1x30}
      - {series: 'etcd_server_id{job="holdfast", instance="m2", server_id="b"}', values: 1x30}
      - {series: 'holdfast_peer_up{job="holdfast", instance="m2", peer="a"}', values: 0x30}
      - {series: 'holdfast_voters{job="holdfast", instance="m2"}', values: 3x30}
      - {series: 'holdfast_failures_tolerated{job="holdfast", instance="m2"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastMemberDown"}', value: 1}
          - {labels: '{alertname="HoldfastNoMargin"}', value: 1}

  - name: a partition breaks links and cuts a proxy off
    interval: 1m
    input_series:
      - {series: 'etcd_server_id{job="holdfast", instance="m1", server_id="a"}', values: 1x30}
      - {series: 'etcd_server_has_leader{job="holdfast", instance="m1"}', values: 0x30}
      - {series: 'etcd_server_has_leader{job="holdfast", instance="m2"}', values: 1x30}
      - {series: 'holdfast_peer_up{job="holdfast", instance="m2", peer="a"}', values: 0x30}
      - {series: 'holdfast_proxy_ready{job="holdfast-proxy", instance="p"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastLinkDown"}', value: 1}
          - {labels: '{alertname="HoldfastProxyCutOff"}', value: 1}

  - name: a lost majority is one alert, however many proxies there are
    interval: 1m
    input_series:
      - {series: 'etcd_server_has_leader{job="holdfast", instance="m1"}', values: 0x30}
      - {series: 'holdfast_proxy_ready{job="holdfast-proxy", instance="p"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="HoldfastNoLeader"}', value: 1}]}

  - name: nothing answers
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", instance="m1"}', values: 0x30}
      - {series: 'up{job="holdfast-proxy", instance="p"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastAllMembersDown"}', value: 1}
          - {labels: '{alertname="HoldfastMemberDown"}', value: 1}
          - {labels: '{alertname="HoldfastProxyDown"}', value: 1}

  - name: things fill up
    interval: 1m
    input_series:
      - {series: 'holdfast_state_kept_bytes{job="holdfast", instance="m1"}', values: 85x30}
      - {series: 'etcd_server_quota_backend_bytes{job="holdfast", instance="m1"}', values: 100x30}
      - {series: 'holdfast_alarm{job="holdfast", instance="m1", alarm="NOSPACE"}', values: 0x28 1x1}
      - {series: 'holdfast_tenants_near_quota{job="holdfast", instance="m1", resource="keys"}', values: 2x30}
      - {series: 'process_open_fds{job="holdfast-proxy", instance="p"}', values: 900x30}
      - {series: 'process_max_fds{job="holdfast-proxy", instance="p"}', values: 1024x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastAlarm"}', value: 1}
          - {labels: '{alertname="HoldfastStoreNearlyFull"}', value: 1}
          - {labels: '{alertname="HoldfastTenantNearQuota"}', value: 1}
          - {labels: '{alertname="HoldfastNearFileLimit"}', value: 1}
    alert_rule_test:
      - alertname: HoldfastStoreNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: holdfast, severity: warning}
            exp_annotations: {summary: The store is at 85% of its quota.}

  - name: certificates are neglected
    interval: 1m
    input_series:
      - {series: 'holdfast_certificate_expiring{job="holdfast", instance="m1"}', values: 0x30}
      - {series: 'holdfast_certificate_expiring{job="holdfast-proxy", instance="p"}', values: 1x30}
      - {series: 'holdfast_certificate_unfit{job="holdfast", instance="m1"}', values: 1x30}
      - {series: 'holdfast_certificate_reload_failing{job="holdfast", instance="m2"}', values: 1x30}
      - {series: 'holdfast_revoked_certificates{job="holdfast", instance="m1", port="client"}', values: 1x30}
      - {series: 'holdfast_revoked_certificates{job="holdfast", instance="m2", port="client"}', values: 0x30}
      - {series: 'holdfast_revoked_certificates{job="holdfast", instance="m2", port="peer"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastCertificateExpiring"}', value: 1}
          - {labels: '{alertname="HoldfastCertificateUnfit"}', value: 1}
          - {labels: '{alertname="HoldfastCertificateNotReloaded"}', value: 1}
          - {labels: '{alertname="HoldfastRevocationsDiffer"}', value: 1}

  - name: a machine goes bad
    interval: 1m
    input_series:
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="holdfast", instance="m1", le="0.256"}', values: 0+90x30}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="holdfast", instance="m1", le="0.512"}', values: 0+100x30}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="holdfast", instance="m1", le="+Inf"}', values: 0+100x30}
      - {series: 'holdfast_unable{job="holdfast", instance="m1"}', values: 1x30}
      - {series: 'holdfast_backup_failing{job="holdfast", instance="m1"}', values: 1x30}
      - {series: 'holdfast_repairs_total{job="holdfast", instance="m1"}', values: 0x20 1x9}
      - {series: 'etcd_server_proposals_failed_total{job="holdfast", instance="m1"}', values: 0+300x30}
      - {series: 'etcd_server_leader_changes_seen_total{job="holdfast", instance="m1"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastSlowDisk"}', value: 1}
          - {labels: '{alertname="HoldfastMemberUnable"}', value: 1}
          - {labels: '{alertname="HoldfastRepaired"}', value: 1}
          - {labels: '{alertname="HoldfastBackupFailing"}', value: 1}
          - {labels: '{alertname="HoldfastWritesFailing"}', value: 1}
          - {labels: '{alertname="HoldfastFrequentElections"}', value: 1}
