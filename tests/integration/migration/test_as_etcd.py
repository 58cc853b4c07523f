"""The program under the name `etcd`, started as units and harnesses start etcd."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import harness
from harness import HOST, Node, free_port, holdfast
from harness.migration.flags import COMMANDS, assert_no_guard_is_ignored
from harness.imports import assert_refused

RECORDED = Path(__file__).parents[1] / "formats" / "etcd"
# Of etcd 3.6, which Debian does not have, the flags that earlier releases do not list.
LATER_FLAGS = """
    feature-gates max-learners snapshot-catchup-entries compact-hash-check-time corrupt-check-time
    compaction-batch-limit compaction-sleep-interval watch-progress-notify-interval memory-mlock
    warning-apply-duration warning-unary-request-duration downgrade-check-time log-format
    bootstrap-defrag-threshold-megabytes peer-skip-client-san-verification discovery-token
    discovery-endpoints discovery-dial-timeout discovery-request-timeout discovery-keepalive-time
    discovery-keepalive-timeout discovery-insecure-transport discovery-insecure-skip-tls-verify
    discovery-cert discovery-key discovery-cacert discovery-user discovery-password
    enable-distributed-tracing distributed-tracing-address distributed-tracing-service-name
    distributed-tracing-instance-id distributed-tracing-sampling-rate"""


@pytest.fixture
def etcd(tmp_path):
    link = tmp_path / "etcd"
    link.symlink_to(harness.PROGRAM)
    return link


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, env=harness.environment(),
                          timeout=harness.TIMEOUT, check=False, **options)


def start(cluster, port, *command, env=None):
    node = Node(f"etcd{len(cluster.processes)}", command, cluster.folder, port)
    node.env = env or {}
    cluster.processes.append(node)
    return node.start()


def test_scripts_can_read_its_version_and_its_help(etcd):
    assert run(etcd, "--version").stdout.splitlines()[0] == "etcd Version: 3.5.16"
    listing = run(etcd, "--help")
    assert listing.returncode == 0 and re.search(r"^\s*--data-dir\b", listing.stdout, re.M)
    assert_refused(run(etcd, "gateway", "start"), 2, "holdfast proxy")


def test_it_starts_as_envtest_starts_it(etcd, make_cluster):
    cluster, port = make_cluster(0), free_port()
    url = f"http://{HOST}:{port}"
    node = start(cluster, port, etcd, f"--advertise-client-urls={url}", "--data-dir=data",
                 f"--listen-client-urls={url}", "--listen-peer-urls=http://localhost:0",
                 "--unsafe-no-fsync=true")
    node.wait_for_log(f"serving insecure client requests on {HOST}:{port}")
    assert "ready to serve client requests" in node.log()
    assert node.http("GET", "/health").json["health"] == "true"
    node.put("k", "v")

    proxy_port = free_port()
    proxy = start(cluster, proxy_port, etcd, "grpc-proxy", "start", f"--endpoints={url}",
                  f"--listen-addr={HOST}:{proxy_port}")
    assert proxy.wait_ready().get("k") == "v"
    assert node.stop() == 0


def test_it_starts_as_kubeadm_starts_it(etcd, make_cluster):
    cluster, metrics_port = make_cluster(0, tls=True), free_port()
    member = cluster.add(f"--listen-metrics-urls=http://{HOST}:{metrics_port}",
                         "--client-cert-auth=true", "--peer-client-cert-auth=true",
                         "--snapshot-count=10000", "--experimental-initial-corrupt-check=true",
                         "--feature-gates=InitialCorruptCheck=true",
                         "--watch-progress-notify-interval=5s",
                         program=harness.Program("Holdfast", (etcd,), ()))
    member.flags.append(cluster.initial_cluster())
    cluster.start()
    probes = Node("probes", [], cluster.folder, metrics_port)
    for path in ("/livez", "/readyz", "/health?exclude=NOSPACE&serializable=true",
                 "/health?serializable=false"):
        assert probes.http("GET", path).status == 200
    assert "ignoring" not in member.log()


def test_variables_alone_start_it_and_a_file_silences_them(etcd, make_cluster):
    cluster, port = make_cluster(0), free_port()
    settings = {"data-dir": "from-variable", "listen-client-urls": f"http://{HOST}:{port}",
                "listen-peer-urls": cluster.new_url()}
    env = {"ETCD_" + name.upper().replace("-", "_"): value for name, value in settings.items()}
    node = start(cluster, port, etcd, env=env).wait_ready()
    node.put("k", "v")
    node.stop()

    (cluster.folder / "etcd.yml").write_text(json.dumps(settings))
    node = start(cluster, port, etcd, "--data-dir", "from-flag", "--config-file", "etcd.yml",
                 env={"ETCD_DATA_DIR": "elsewhere"}).wait_ready()
    assert node.get("k") == "v"
    assert "count for nothing" in node.log()


@pytest.mark.parametrize("file, flags", [
    ("data/member/snap/db", ["--data-dir=data"]),
    ("data/member/snap/db", ["--data-dir=data/member"]),
    ("data/member/snap/db", ["--data-dir=data", "--wal-dir=data/member/wal"]),
    ("default.etcd/member/wal/0-0.wal", []),
    ("wal/0-0.wal", ["--data-dir=data", "--wal-dir=wal"])])
def test_etcds_data_is_refused_and_left_as_it_is(file, flags, etcd, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("etcd's")
    before = sorted(tmp_path.rglob("*"))
    result = run(etcd, *flags, "--auto-tls", f"--listen-client-urls=https://{HOST}:{free_port()}",
                 cwd=tmp_path)
    assert_refused(result, 1, "holds etcd's data")
    assert "holdfast snapshot restore" in result.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_etcds_data_beside_a_members_own_is_not_passed_over(make_cluster):
    member = make_cluster(1).members[0]
    member.stop()
    (member.data_dir / "member" / "snap").mkdir(parents=True)
    assert member.start().wait() == 1
    assert "holds etcd's data" in member.log()


@pytest.mark.parametrize("command", COMMANDS)
def test_no_flag_that_guards_data_or_access_is_ignored(command):
    lists = [json.loads(file.read_text())["flags"][command] for file in RECORDED.glob("*.json")]
    later = LATER_FLAGS if command == "serve" else ""
    assert_no_guard_is_ignored(command, set(" ".join([*lists, later]).split()))


def test_a_guard_that_is_missing_is_refused():
    for flag in ("--experimental-peer-skip-client-san-verification=false",
                 "--feature-gates=InitialCorruptCheck=true,SetMemberLocalAddr=true",
                 "--feature-gates=Unheard=true", "--enable-grpc-gateway=false"):
        assert_refused(holdfast("serve", "--check", flag, check=False), 2, "not supported")
