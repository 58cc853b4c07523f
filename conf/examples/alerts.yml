# Prometheus alerts for Holdfast. They expect the jobs "holdfast" for one cluster's members and
# "holdfast-proxy" for its proxies; docs/guides/monitoring.md has the scrape settings. A critical
# alert means that calls fail now. For the cause and the remedy, run `holdfast doctor`.
groups:
  - name: holdfast-cluster
    rules:
      - alert: HoldfastNoLeader
        expr: max by (job) (etcd_server_has_leader{job="holdfast"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No member has a leader, so reads and writes fail.
      - alert: HoldfastAllMembersDown
        expr: max by (job) (up{job="holdfast"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No member answers Prometheus.
      - alert: HoldfastAlarm
        expr: max by (job, alarm) (holdfast_alarm{job="holdfast"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.alarm }} alarm is raised, so writes are refused.
      - alert: HoldfastNoMargin
        expr: >-
          max by (job) (holdfast_failures_tolerated{job="holdfast"}) == 0
          and max by (job) (holdfast_voters{job="holdfast"}) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One more failure would stop the cluster.
      - alert: HoldfastLearnerBehind
        expr: max by (job, learner) (holdfast_learner_lag_seconds{job="holdfast"}) > 30
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Learner {{ $labels.learner }} may lack the writes of the last {{ $value | humanizeDuration }}.
      - alert: HoldfastFrequentElections
        expr: max by (job) (increase(etcd_server_leader_changes_seen_total{job="holdfast"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing. `holdfast events` says why.
      - alert: HoldfastStoreNearlyFull
        expr: >-
          max by (job) (holdfast_state_kept_bytes{job="holdfast"}
          / etcd_server_quota_backend_bytes{job="holdfast"}) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The store is at {{ $value | humanizePercentage }} of its quota.
      - alert: HoldfastTenantNearQuota
        expr: max by (job, resource) (holdfast_tenants_near_quota{job="holdfast"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenant is near its quota of {{ $labels.resource }}. `holdfast doctor` names it.

  - name: holdfast-members
    rules:
      - alert: HoldfastMemberDown
        expr: up{job="holdfast"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
      - alert: HoldfastMemberUnable
        expr: holdfast_unable{job="holdfast"} == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a full or stuck disk, or cannot finish a repair."
      - alert: HoldfastLinkDown
        # A link to a member that is down is that member's alert.
        expr: >-
          holdfast_peer_up{job="holdfast"} == 0
          and on (job, peer) label_replace(etcd_server_id{job="holdfast"}, "peer", "$1", "server_id", "(.*)")
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach member {{ $labels.peer }}, which is running."
      - alert: HoldfastSlowDisk
        expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{job="holdfast"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes more than 250 ms for one sync in a hundred."
      - alert: HoldfastBackupFailing
        expr: holdfast_backup_failing{job="holdfast"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its backups. `holdfast doctor` says why."
      - alert: HoldfastRepaired
        expr: increase(holdfast_repairs_total{job="holdfast"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has repaired its state or files. Suspect its memory or disk."
      - alert: HoldfastWritesFailing
        expr: rate(etcd_server_proposals_failed_total{job="holdfast"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Writes at {{ $labels.instance }} time out or find no room.
      - alert: HoldfastNearFileLimit
        expr: process_open_fds{job=~"holdfast|holdfast-proxy"} / process_max_fds > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit on open files."

  - name: holdfast-certificates
    rules:
      - alert: HoldfastCertificateExpiring
        expr: holdfast_certificate_expiring{job=~"holdfast|holdfast-proxy"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A certificate or a CA of {{ $labels.instance }} ends within 30 days, or is overdue to renew itself."
      - alert: HoldfastCertificateUnfit
        expr: holdfast_certificate_unfit{job=~"holdfast|holdfast-proxy"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} shows a certificate that is expired, revoked or for another use."
      - alert: HoldfastCertificateNotReloaded
        expr: holdfast_certificate_reload_failing{job=~"holdfast|holdfast-proxy"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use a TLS file that has changed, and keeps the old one."
      - alert: HoldfastRevocationsDiffer
        expr: >-
          max by (job, port) (holdfast_revoked_certificates{job="holdfast"})
          != min by (job, port) (holdfast_revoked_certificates{job="holdfast"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some members lack the newest revocation list for their {{ $labels.port }} port.

  - name: holdfast-proxies
    rules:
      - alert: HoldfastProxyDown
        expr: up{job="holdfast-proxy"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
      - alert: HoldfastProxyCutOff
        # Without a leader anywhere, every proxy would say so.
        expr: >-
          holdfast_proxy_ready{job="holdfast-proxy"} == 0
          and on () max(etcd_server_has_leader{job="holdfast"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the cluster, which has a leader."
