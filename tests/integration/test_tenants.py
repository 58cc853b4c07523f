"""Tenants and logins on real members: what takes more than one process, or a real thread."""

import json
import subprocess

import harness
from sockets import Http2, framed, proto
from test_command_examples import examples


class TenantsTest(harness.TestCase):
    def test_tokens_work_on_every_member_and_outlive_an_election_and_a_restart(self):
        cluster = self.cluster(3, ["--bcrypt-cost", "4"])
        first = cluster.members[0]
        root = json.loads(first.cli("auth", "init", "-o", "json").stdout)["token"]
        lasting = first.cli("--token", root, "tenant", "add", "shop", "--prefix", "shop/",
                            "--password-file", "-", stdin="secret").stdout.strip()
        login = first.v3("auth/authenticate", {"name": "shop", "password": "secret"})["token"]

        def both_work():
            for member in cluster.members:
                for token in (lasting, login) if member.running() else ():
                    harness.wait_for(lambda: member.put("shop/k", "v", token=token), "a write")

        both_work()
        cluster.leader().kill()
        both_work()
        for member in cluster.members:
            member.kill()
        cluster.start()
        both_work()
        stored = b"".join(file.read_bytes() for file in first.data_dir.rglob("*") if file.is_file())
        self.assertIn(b"shop/k", stored)
        for secret in (root, lasting, login, "secret"):
            self.assertNotIn(secret.encode(), stored)
            self.assertNotIn(secret, first.log())

    def test_writes_flow_through_a_storm_of_logins(self):
        # At this cost one hash takes minutes, so no login can finish while the test runs.
        member = self.cluster(1, ["--bcrypt-cost", "22"]).members[0]
        root = member.cli("auth", "init").stdout.strip()
        link = Http2(self, member)
        logins = [link.open("/etcdserverpb.Auth/Authenticate",
                            framed(proto(1, b"root") + proto(2, b"guess %d" % i)))
                  for i in range(90)]
        self.assertEqual(link.finish(logins[-1]).code, 8, "the queue must have a bound")
        for i in range(50):
            member.put("k", str(i), token=root)
        self.assertEqual(member.get("k", token=root), "49")
        self.assertFalse(link.streams[logins[0]].ended)

    def test_the_audit_log_is_json_and_names_who_did_what(self):
        path = self.scratch() / "audit"
        member = self.cluster(1, ["--audit-log", path]).members[0]
        root = member.cli("auth", "init").stdout.strip()
        shop = member.cli("--token", root, "tenant", "add", "shop",
                          "--prefix", "shop/").stdout.strip()
        self.assertEqual(member.http("PUT", "/v1/kv/%22%0A%FF", "v", token=shop).status, 403)
        harness.wait_for(lambda: path.read_text().count("\n") == 3, "three audit lines")
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        self.assertEqual([(line["event"], line.get("user"), line["action"]) for line in lines],
                         [("change", None, "AuthInit"), ("change", "root", "TenantAdd"),
                          ("denied", "shop", "Put")])
        self.assertTrue(all(line["time"] and line["address"] for line in lines))

    def test_the_guide_works_as_written(self):
        proxy = self.cluster(1).proxy()
        lines = examples("docs/tenants.md")
        script = "".join(line + "\nprintf '\\0'\n" for line in lines)
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script], text=True, capture_output=True,
            timeout=harness.PATIENCE, check=False, stdin=subprocess.DEVNULL,
            env=harness.environment(HOLDFAST_ENDPOINTS=proxy.url, HOLDFAST_COMMAND_TIMEOUT="30s"))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertGreater(len(lines), 10)
        for line, output in zip(lines, result.stdout.split("\0")):
            if "  # " in line:
                self.assertEqual(output.strip(), line.split("  # ")[1], line)
