"""Holds the flags that Holdfast ignores against those that a real etcd lists."""

import re
import subprocess

from ..programs import holdfast

COMMANDS = {"serve": [], "proxy": ["grpc-proxy", "start"]}

# The only flags that may be ignored. None of them guards data or access.
MAY_BE_IGNORED = {
    "tunes etcd's own machinery": """
        max-snapshots max-wals snapshot-catchup-entries backend-bbolt-freelist-type
        backend-batch-interval backend-batch-limit bootstrap-defrag-threshold-megabytes
        stop-grpc-service-on-defrag txn-mode-write-with-shared-buffer compaction-batch-limit
        compaction-sleep-interval initial-election-tick-advance raft-read-timeout raft-write-timeout
        max-learners downgrade-check-time socket-reuse-address v2-deprecation client-cert-file
        client-key-file dial-keepalive-time dial-keepalive-timeout permit-without-stream
        endpoints-auto-sync-interval max-recv-bytes""",
    "lowers a guard": "unsafe-no-fsync enable-pprof",
    "is about logs, metrics or traces": """
        metrics logger log-package-levels log-rotation-config-json warning-apply-duration
        enable-grpc-logging enable-distributed-tracing
        distributed-tracing-address distributed-tracing-service-name
        distributed-tracing-instance-id distributed-tracing-sampling-rate""",
    "acts only beside a flag that is refused": """
        discovery-fallback discovery-proxy discovery-dial-timeout discovery-request-timeout
        discovery-keepalive-time discovery-keepalive-timeout discovery-insecure-transport
        discovery-insecure-skip-tls-verify discovery-cert discovery-key discovery-cacert
        discovery-user discovery-password proxy-failure-wait proxy-refresh-interval
        proxy-dial-timeout proxy-write-timeout proxy-read-timeout resolver-ttl""",
}


def listed_flags(etcd, command):
    """What the program `etcd` lists for its counterpart of our `command`."""
    text = subprocess.run([etcd, *COMMANDS[command], "--help"], stdout=subprocess.PIPE, text=True,
                          stderr=subprocess.STDOUT, check=False).stdout
    return sorted(set(re.findall(r"^\s+--([a-z0-9-]+)", text, re.M)))


def assert_no_guard_is_ignored(command, flags):
    assert len(flags) > 20
    harmless = " ".join(MAY_BE_IGNORED.values()).split()
    needed = ["--endpoints=localhost:1"] if command == "proxy" else []
    wrong = {}
    for flag in flags:
        said = holdfast(command, "--check", *needed, f"--{flag}=true", check=False).stderr
        ignored = "ignoring --" in said and flag.removeprefix("experimental-") not in harmless
        if ignored or "unknown flag" in said:
            wrong[flag] = said
    assert not wrong
