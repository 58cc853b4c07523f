"""Status, the doctor, events, metrics and logs, on clusters that are well and that are not."""

import datetime
import json
import re
import signal
import socket

import harness
from harness import wait_for

FAILED, UNAVAILABLE, DENIED = 1, 5, 6
PATIENT = {"HOLDFAST_DIAL_TIMEOUT": "30s", "HOLDFAST_COMMAND_TIMEOUT": "30s"}


def status(node, **options):
    return node.http("GET", "/v1/status", **options).json


def events(node, query=""):
    return node.http("GET", f"/v1/events{query}").json["events"]


def story(node):
    return "\n".join("{member} {kind}: {text}".format(**event) for event in events(node))


def samples(node, path="/metrics", **options):
    lines = node.http("GET", path, **options).text.splitlines()
    return {series: float(value) for series, value in
            (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))}


def doctor(*nodes, flags=()):
    """Its exit code, and the codes of its problems."""
    result = harness.holdfast("doctor", "-o", "json", "--endpoints",
                              ",".join(node.url for node in nodes), *flags, check=False,
                              env=PATIENT)
    findings = json.loads(result.stdout)["findings"]
    assert all(each["problem"] and each["remedy"] for each in findings)
    # The disks of a busy test machine may really be slow.
    return result.returncode, {each["code"] for each in findings
                               if each["severity"] != "note" and each["code"] != "slow-disk"}


class ClusterTest(harness.TestCase):
    def await_story(self, node, pattern):
        wait_for(lambda: re.search(pattern, story(node)), f"{pattern} in the events of {node.name}")

    def test_status_and_doctor_follow_the_loss_of_one_member_after_another(self):
        cluster = self.cluster(3, member_flags=[["--zone", zone] for zone in "abc"])
        m1, m2, m3 = cluster.members
        proxies = [cluster.proxy("--zone", zone) for zone in "ac"]
        wait_for(lambda: [(proxy["name"], proxy["upstream"]) for proxy in
                          sorted(status(m2)["proxies"], key=lambda proxy: proxy["name"])]
                 == [("proxy1", "m1"), ("proxy2", "m3")], "m2 to list the others' proxies")
        for pattern in (r"\nsurvives +1 more failure, or the loss of any one zone",
                        r"\ndigests +equal on 3 of 3", r"\nfrom m3( +\S+){3}\n"):
            wait_for(lambda: re.search(pattern, proxies[0].cli("status").stdout), pattern)
        wait_for(lambda: doctor(m1, m2, m3, *proxies) == (0, set()))
        wait_for(lambda: m1.cli("doctor", "--quiet", check=False).stdout == "")

        m3.kill()
        wait_for(lambda: doctor(m1, m2, m3) ==
                 (FAILED, {"member-down", "no-margin", "unreachable"}))
        self.assertEqual(status(m1)["failures_tolerated"], 0)
        self.assertEqual(m1.cli("member", "safe-to-stop", "m2", check=False).returncode, FAILED)
        wait_for(lambda: status(m1)["critical_zones"] == ["a", "b"])
        gone = next(each["id"] for each in status(m1)["members"] if each["name"] == "m3")
        wait_for(lambda: samples(m1)[f'etcd_network_peer_sent_failures_total{{To="{gone}"}}'] > 0)

        m2.kill()
        wait_for(lambda: doctor(m1) == (UNAVAILABLE, {"no-leader", "member-down"}))
        self.assertIn("reaches 1 of 3 voters", m1.cli("doctor", check=False).stdout)
        self.assertEqual(samples(m1)["etcd_server_has_leader"], 0)
        proxies[0].wait_for_log("no majority is in reach")
        wait_for(lambda: "m1\tquorum\twarn" in proxies[0].cli("events", check=False).stdout)
        m1.signal(signal.SIGSTOP)
        impatient = ["--command-timeout", "200ms", "--dial-timeout", "200ms"]
        self.assertEqual(doctor(m1, flags=impatient)[0], UNAVAILABLE)
        m1.kill()
        self.assertEqual(doctor(m1), (UNAVAILABLE, {"unreachable"}))

    def test_every_member_tells_the_story_even_of_those_that_are_gone(self):
        began = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=1)
        cluster = self.cluster(3)
        first = cluster.leader()
        witness, other = (member for member in cluster.members if member is not first)
        follower = cluster.spawn("follower", harness.PROGRAM, *witness.cli_flags(), "events", "-f")
        wait_for(lambda: status(witness)["sound_voters"] == 3)
        witness.cli("member", "resync", other.name)
        self.await_story(witness, rf"{other.name} fence: .*an operator asked(.|\n)*"
                                  rf"{other.name} repair: the state has been repaired")
        first.stop()
        self.await_story(witness, f"{first.name} stop: stopping")
        follower.wait_for_log(f"{first.name}\tstop\tinfo\tstopping")
        wait_for(lambda: status(witness)["sound_voters"] == 2)
        wait_for(lambda: witness.cli("member", "remove", first.name, check=False).returncode == 0)
        self.await_story(witness, f'removal: removing "{first.name}", as asked')
        witness.cli("member", "add", "m4", "--peer-urls", cluster.new_url(), "--learner")
        self.await_story(witness, "join: adding .* as a learner")

        other.kill()
        other.start()
        wait_for(lambda: story(other).count(f"{other.name} start") == 2
                 and events(other) == events(witness), "a restarted member to get the record back")
        told = events(witness)
        times = [datetime.datetime.fromisoformat(event["time"]) for event in told]
        self.assertEqual(times, sorted(times))
        self.assertTrue(began < times[0] < times[-1] <= datetime.datetime.now(began.tzinfo))
        self.assertEqual([event["kind"] for event in events(witness, "?kind=start&limit=2")],
                         ["start"] * 2)
        self.assertEqual(events(witness, "?kind=start&since=1ms"), [])
        self.assertEqual(witness.http("GET", "/v1/events?kind=elections").status, 400)
        lines = witness.cli("events", "--kind", "removal", "-o", "json").stdout.splitlines()
        self.assertEqual(list(map(json.loads, lines)), events(witness, "?kind=removal"))
        self.assertEqual(follower.log().count("stopping, as asked"), 1)

        # The cause of a repair may name a key.
        wait_for(lambda: status(witness)["sound_voters"] == 2)
        witness.cli("member", "resync", other.name)
        root = witness.cli("auth", "init").stdout.strip()
        tenant = witness.cli("--token", root, "tenant", "add", "t", "--prefix", "t/").stdout.strip()
        self.assertIn("an operator asked", str(status(witness, token=root)))
        self.assertIn("only root may see the cause", str(status(witness, token=tenant)))
        self.assertNotIn("an operator asked", str(status(witness, token=tenant)))

    def test_the_doctor_notices_a_full_store_and_endpoints_of_two_clusters(self):
        member = self.cluster(flags=["--quota-backend-bytes", "1MiB"]).members[0]
        for number in range(9):
            member.put(f"k{number}", "x" * 100_000)
        self.assertEqual(doctor(member), (FAILED, {"nearly-full"}))
        with self.assertRaises(harness.ApiError):
            member.put("big", "x" * 500_000)
        self.await_story(member, "alarm: NOSPACE is raised")
        self.assertEqual(doctor(member), (FAILED, {"no-space"}))
        self.assertEqual(samples(member)['holdfast_alarm{alarm="NOSPACE"}'], 1)
        self.assertEqual(doctor(self.cluster().members[0], member), (FAILED, {"two-clusters"}))


class RightsTest(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = cls.shared_cluster()
        cls.member, cls.proxy = cluster.members[0], cluster.proxy()
        cls.root = cls.member.cli("auth", "init").stdout.strip()
        cls.tokens = {name: cls.member.http("PUT", f"/v1/tenants/{name}",
                                            json.dumps({"prefix": f"{name}/", "max_keys": 2}),
                                            token=cls.root).json["token"]
                      for name in ("crowded", "roomy")}
        for key in ("crowded/1", "crowded/2"):
            cls.proxy.put(key, "v", token=cls.tokens["crowded"])

    def test_the_open_page_says_that_a_tenant_is_full_and_never_which(self):
        page = samples(self.member)
        self.assertEqual(page['holdfast_tenants_near_quota{resource="keys"}'], 1)
        self.assertEqual(page['holdfast_tenants_fullest_ratio{resource="keys"}'], 1)
        for node in (self.member, self.proxy):
            self.assertNotRegex(node.http("GET", "/metrics").text, "crowded|roomy")

    def test_tenants_figures_go_to_root_and_to_themselves(self):
        used = 'holdfast_tenant_used{resource="keys",tenant="%s"}'
        page = samples(self.proxy, "/v1/metrics", token=self.root)
        self.assertEqual((page[used % "crowded"], page[used % "roomy"]), (2, 0))
        self.assertEqual(page['holdfast_tenant_quota{resource="keys",tenant="roomy"}'], 2)
        token = self.tokens["roomy"]
        self.assertIn(used % "roomy", samples(self.proxy, "/v1/metrics?tenant=roomy", token=token))
        for path in ("/v1/metrics", "/v1/metrics?tenant=crowded", "/v1/events"):
            self.assertEqual(self.proxy.http("GET", path, token=token).status, 403, path)

    def test_only_root_hears_of_tenants_and_proxies(self):
        self.assertEqual(doctor(self.proxy, flags=["--token", self.root]),
                         (FAILED, {"tenant-nearly-full"}))
        self.assertEqual(doctor(self.proxy), (DENIED, {"denied"}))
        reply = self.member.http("GET", "/v1/status", token=self.tokens["roomy"])
        self.assertNotRegex(reply.text, "crowded|proxy1")
        self.assertEqual(reply.json["viewer"],
                         {"user": "roomy", "root": False, "tenant": True, "prefix": "roomy/"})

    def test_the_console_is_served_to_anybody_unless_it_is_turned_off(self):
        for node in (self.member, self.proxy):
            self.assertEqual(node.http("GET", "/ui").headers["Location"], "ui/")
            page = node.http("GET", "/ui/", headers={"Sec-Fetch-Site": "cross-site"})
            self.assertEqual(page.text, (harness.ROOT / "gateway/ui/assets/index.html").read_text())
            self.assertIn("default-src 'none'", page.headers["Content-Security-Policy"])
            unchanged = {"If-None-Match": page.headers["ETag"]}
            self.assertEqual(node.http("GET", "/ui/", headers=unchanged).status, 304)
            self.assertEqual(node.http("GET", "/ui/../ui.cc").status, 404)
        without = self.cluster(flags=["--enable-ui=false"]).members[0]
        self.assertEqual(without.http("GET", "/ui/").status, 404)


class LogTest(harness.TestCase):
    def test_it_is_quiet_under_load_and_bounded_under_a_flood(self):
        member = self.cluster(flags=["--log-format", "json"]).members[0]
        member.wait_for_log("leads term")
        member.put("first", "v")
        before = len(member.log())
        for number in range(100):
            member.put(f"k{number}", "v")
            member.get("missing")
        self.assertEqual(member.log()[before:], "")

        peer_port = int(member.peer_url.rsplit(":", 1)[1])
        for _ in range(500):
            with socket.create_connection((harness.HOST, peer_port)) as stranger:
                stranger.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
                stranger.settimeout(harness.PATIENCE)
                try:
                    while stranger.recv(4096):
                        pass
                except ConnectionResetError:
                    pass
        member.stop()
        lines = [json.loads(line) for line in member.log()[before:].splitlines()]
        warnings = [line["msg"] for line in lines if line["level"] == "warn"]
        counts = [re.search(r"(\d+) more (times|lines)", text) for text in warnings]
        self.assertLess(len(warnings), 250)
        self.assertEqual(sum(int(count[1]) if count else 1 for count in counts), 500)
