# A proxy that serves its own host in plain text, and reaches the cluster over mutual TLS. Its
# callers have no certificates, so it serves them only while the cluster has auth on.
#   holdfast proxy --config-file proxy.yaml
endpoints:
  - m1.example.com:2379
  - m2.example.com:2379
  - m3.example.com:2379
zone: zone-a
tls: /etc/holdfast/certs/proxy

listen-addr: http://127.0.0.1:2379
socket-reuse-port: true
cache-bytes: 64MiB
