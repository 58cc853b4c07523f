"""/metrics and the example alerts, against promtool, a real Prometheus and the real etcd's page."""

import json
import re
import subprocess
import urllib.parse

import pytest

import harness
from harness import HOST, wait_for

RULES = harness.ROOT / "conf" / "examples" / "alerts.yml"
# What etcd's own alerts and dashboard read, but for the timings of its backend, which we lack.
WANTED = """
    etcd_server_has_leader etcd_server_is_leader etcd_server_leader_changes_seen_total
    etcd_server_proposals_failed_total etcd_server_proposals_pending
    etcd_server_proposals_committed_total etcd_server_proposals_applied_total
    etcd_server_quota_backend_bytes etcd_mvcc_db_total_size_in_bytes
    etcd_mvcc_db_total_size_in_use_in_bytes etcd_disk_wal_fsync_duration_seconds_bucket
    etcd_network_peer_round_trip_time_seconds_bucket etcd_network_peer_sent_failures_total
    etcd_network_peer_sent_bytes_total etcd_network_peer_received_bytes_total
    etcd_network_client_grpc_sent_bytes_total etcd_network_client_grpc_received_bytes_total
    grpc_server_started_total grpc_server_handled_total grpc_server_handling_seconds_bucket
    process_cpu_seconds_total process_resident_memory_bytes process_open_fds process_max_fds
    process_start_time_seconds""".split()


def promtool(*arguments, stdin=""):
    return subprocess.run(["promtool", *map(str, arguments)], input=stdin, text=True, check=False,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def shapes(page):
    """For each name, the names of its labels and the bounds of its buckets."""
    found = {}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? \S+$", page, re.MULTILINE):
        shape = found.setdefault(name, set())
        for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
            shape.add(float(value) if label == "le" else label)
    return found


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3)


@pytest.fixture
def proxy(cluster):
    return cluster.proxy()


@pytest.fixture
def member(cluster):
    cluster.members[0].put("k", "v")
    return cluster.members[0]


def page_of_etcd(make_cluster):
    """From one of two members, after the other has died: etcd shows only what has happened."""
    etcd, second = make_cluster(2, ["--metrics=extensive"], program=harness.ETCD).members
    wait_for(lambda: etcd.put("k", "v"))
    wait_for(lambda: "peer_round_trip_time" in etcd.http("GET", "/metrics").text)
    second.kill()
    for name in ("peer_sent_failures_total", "disconnected_peers_total"):
        wait_for(lambda: name in etcd.http("GET", "/metrics").text, name)
    return etcd.http("GET", "/metrics").text


def test_names_that_are_not_ours_have_etcds_labels_and_buckets(member, proxy, make_cluster):
    etcd_page = page_of_etcd(make_cluster)
    theirs = shapes(etcd_page)
    assert set(WANTED) <= set(shapes(member.http("GET", "/metrics").text))
    # Some of etcd's names break Prometheus's rules. Nothing else may.
    excused = set(promtool("check", "metrics", stdin=etcd_page).stdout.splitlines())
    member.cli("tenant", "add", "shop", "--prefix", "shop/", "--max-keys", "5")
    for node, path in ((member, "/metrics"), (proxy, "/metrics"),
                       (proxy, "/v1/metrics")):
        page = node.http("GET", path).text
        assert shapes(page)
        for name, shape in shapes(page).items():
            if not name.startswith("holdfast_"):
                assert shape == theirs.get(name), name
        complaints = promtool("check", "metrics", stdin=page).stdout.splitlines()
        assert set(complaints) - excused == set()


def test_the_rules_pass_their_own_tests_and_read_only_what_exists(cluster, member, proxy):
    stories = RULES.with_name("alerts-test.yml")
    for arguments in (("check", "rules", RULES), ("test", "rules", stories)):
        result = promtool(*arguments)
        assert result.returncode == 0, result.stdout
    for alert in re.findall(r"alert: (\w+)", RULES.read_text()):
        assert f'alertname="{alert}"' in stories.read_text()
    learner = {"peerURLs": [cluster.new_url()], "isLearner": True}
    wait_for(lambda: member.v3("cluster/member/add", learner), "a learner, for its metric")
    served = {name for node in (member, proxy)
              for name in shapes(node.http("GET", "/metrics").text)}
    used = set(re.findall(r"\b(?:etcd|holdfast|process|grpc)_\w+", RULES.read_text()))
    assert len(used) > 10
    assert used - served == set()


def test_prometheus_scrapes_it_and_sees_a_member_die(cluster, member, proxy):
    def job(name, nodes):
        return {"job_name": name,
                "static_configs": [{"targets": [node.address for node in nodes]}]}
    settings, port = cluster.folder / "prometheus.yml", harness.free_port()
    settings.write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [job("holdfast", cluster.members),
                           job("holdfast-proxy", [proxy])]}))
    cluster.spawn("prometheus", "prometheus", f"--config.file={settings}",
                  f"--storage.tsdb.path={cluster.folder / 'samples'}",
                  f"--web.listen-address={HOST}:{port}")
    prometheus = harness.Node("prometheus", [], cluster.folder, port)

    def holds(query):
        def answered():
            reply = prometheus.http("GET", "/api/v1/query?query=" + urllib.parse.quote(query))
            return reply.status == 200 and reply.json["data"]["result"]
        wait_for(answered, query)

    holds("sum(up) == 4")
    holds("sum(etcd_server_is_leader) == 1")
    holds("min(holdfast_failures_tolerated) == 1")
    holds('sum(grpc_server_handled_total{grpc_method="Put", grpc_code="OK"}) == 1')
    holds('sum(grpc_server_handling_seconds_count{grpc_method="Put"}) == 1')
    holds("count(rate(process_cpu_seconds_total[1m]) > 0) == 4")
    holds("count(abs(time() - process_start_time_seconds) < 600) == 4")
    for name, series in (("disk_wal_fsync_duration", 3), ("network_peer_round_trip_time", 6)):
        holds(f"count(histogram_quantile(0.5, rate(etcd_{name}_seconds_bucket[1m])) > 0)"
              f" == {series}")
    member.kill()
    holds(f'ALERTS{{alertname="HoldfastMemberDown", instance="{member.address}"}}')
    holds('ALERTS{alertname="HoldfastNoMargin"}')
    # As etcd's own alert for members that are down has it.
    holds("count(rate(etcd_network_peer_sent_failures_total[2m]) > 0.01) >= 2")
