# One of three members, each in its own zone, with mutual TLS on every link.
#   holdfast serve --config-file member.yaml
name: m1
zone: zone-a
data-dir: /var/lib/holdfast

# m1.crt, m1.key and ca.crt, as `holdfast cert` writes them.
tls: /etc/holdfast/certs/m1

listen-client-urls: https://0.0.0.0:2379
advertise-client-urls: https://m1.example.com:2379
listen-peer-urls: https://0.0.0.0:2380
listen-metrics-urls: http://127.0.0.1:2381
initial-cluster:
  - m1=https://m1.example.com:2380
  - m2=https://m2.example.com:2380
  - m3=https://m3.example.com:2380

# Leave this out under Kubernetes, which compacts by itself.
auto-compaction-retention: 1h
quota-backend-bytes: 4GiB
