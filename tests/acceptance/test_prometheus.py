"""/metrics and the example alerts, against promtool, a real Prometheus and the real etcd's page."""

import json
import re
import subprocess
import sys
import urllib.parse
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
import harness  # noqa: E402
from harness import HOST, wait_for  # noqa: E402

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


class MonitoringTest(harness.TestCase):
    def setUp(self):
        self.group = self.cluster(3)
        self.member, self.proxy = self.group.members[0], self.group.proxy()
        self.member.put("k", "v")

    def etcd_page(self):
        """From one of two members, after the other has died: etcd shows only what has happened."""
        ports, peers = ([harness.free_port() for _ in "ab"] for _ in "cp")
        roster = ",".join(f"e{i}=http://{HOST}:{peer}" for i, peer in enumerate(peers))
        first, second = (self.group.spawn(
            f"e{i}", "etcd", "--name", f"e{i}", "--initial-cluster", roster, "--metrics=extensive",
            *(f"--{flag}-client-urls=http://{HOST}:{ports[i]}" for flag in ("listen", "advertise")),
            *(f"--{flag}-peer-urls=http://{HOST}:{peers[i]}"
              for flag in ("listen", "initial-advertise"))) for i in range(2))
        etcd = harness.Node(first.name, [], self.group.folder, ports[0])
        wait_for(lambda: etcd.put("k", "v"))
        wait_for(lambda: "peer_round_trip_time" in etcd.http("GET", "/metrics").text)
        second.kill()
        for name in ("peer_sent_failures_total", "disconnected_peers_total"):
            wait_for(lambda: name in etcd.http("GET", "/metrics").text, name)
        return etcd.http("GET", "/metrics").text

    def test_names_that_are_not_ours_have_etcds_labels_and_buckets(self):
        etcd_page = self.etcd_page()
        theirs = shapes(etcd_page)
        self.assertLessEqual(set(WANTED), set(shapes(self.member.http("GET", "/metrics").text)))
        # Some of etcd's names break Prometheus's rules. Nothing else may.
        excused = set(promtool("check", "metrics", stdin=etcd_page).stdout.splitlines())
        self.member.cli("tenant", "add", "shop", "--prefix", "shop/", "--max-keys", "5")
        for node, path in ((self.member, "/metrics"), (self.proxy, "/metrics"),
                           (self.proxy, "/v1/metrics")):
            page = node.http("GET", path).text
            self.assertTrue(shapes(page))
            for name, shape in shapes(page).items():
                if not name.startswith("holdfast_"):
                    self.assertEqual(shape, theirs.get(name), name)
            complaints = promtool("check", "metrics", stdin=page).stdout.splitlines()
            self.assertEqual(set(complaints) - excused, set())

    def test_the_rules_pass_their_own_tests_and_read_only_what_exists(self):
        stories = RULES.with_name("alerts-test.yml")
        for arguments in (("check", "rules", RULES), ("test", "rules", stories)):
            result = promtool(*arguments)
            self.assertEqual(result.returncode, 0, result.stdout)
        for alert in re.findall(r"alert: (\w+)", RULES.read_text()):
            self.assertIn(f'alertname="{alert}"', stories.read_text())
        served = {name for node in (self.member, self.proxy)
                  for name in shapes(node.http("GET", "/metrics").text)}
        used = set(re.findall(r"\b(?:etcd|holdfast|process|grpc)_\w+", RULES.read_text()))
        self.assertGreater(len(used), 10)
        self.assertEqual(used - served, set())

    def test_prometheus_scrapes_it_and_sees_a_member_die(self):
        def job(name, nodes):
            return {"job_name": name,
                    "static_configs": [{"targets": [node.address for node in nodes]}]}
        settings, port = self.group.folder / "prometheus.yml", harness.free_port()
        settings.write_text(json.dumps({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [job("holdfast", self.group.members),
                               job("holdfast-proxy", [self.proxy])]}))
        self.group.spawn("prometheus", "prometheus", f"--config.file={settings}",
                         f"--storage.tsdb.path={self.group.folder / 'samples'}",
                         f"--web.listen-address={HOST}:{port}")
        prometheus = harness.Node("prometheus", [], self.group.folder, port)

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
        self.member.kill()
        holds(f'ALERTS{{alertname="HoldfastMemberDown", instance="{self.member.address}"}}')
        holds('ALERTS{alertname="HoldfastNoMargin"}')
        # As etcd's own alert for members that are down has it.
        holds("count(rate(etcd_network_peer_sent_failures_total[2m]) > 0.01) >= 2")
