"""A proxy in front of a real etcd cluster."""

import base64
import signal
import subprocess
import sys

import harness
from harness import ApiError, b64, wait_for
from proxy_load import Load, Watch, upstream_of


class EtcdUpstreamTest(harness.TestCase):
    def etcd(self, size, tls=False):
        cluster = self.cluster(0, tls=tls)
        peers = [f"http://{harness.HOST}:{harness.free_port()}" for _ in range(size)]
        roster = ",".join(f"e{i}={url}" for i, url in enumerate(peers))
        for i, peer in enumerate(peers):
            node = harness.Node(f"e{i}", [], cluster.folder, harness.free_port(), cluster.authority)
            node.command = ["etcd", f"--name=e{i}", f"--initial-cluster={roster}",
                            f"--listen-client-urls={node.url}",
                            f"--advertise-client-urls={node.url}", f"--listen-peer-urls={peer}",
                            f"--initial-advertise-peer-urls={peer}", "--bcrypt-cost=4",
                            "--heartbeat-interval=50", "--election-timeout=500"]
            if tls:
                own = cluster.authority.issue(node.name, "member")
                node.command += [f"--cert-file={own}.crt", f"--key-file={own}.key",
                                 f"--trusted-ca-file={cluster.authority.ca}", "--client-cert-auth"]
            cluster.members.append(node)
            cluster.processes.append(node)
        cluster.start()
        return cluster

    def test_the_plain_http_api_watches_leases_and_locks_work(self):
        proxy = self.etcd(1).proxy()
        proxy.wait_for_log("which is etcd")
        watch = Watch(proxy, "app/db")
        self.assertLess(proxy.http("PUT", "/v1/kv/app/db?ttl=30s", "postgres://db1").status, 300)
        self.assertEqual(proxy.http("GET", "/v1/kv/app/db?raw").text, "postgres://db1")
        self.assertEqual(proxy.http("GET", "/v1/kv/missing").status, 404)
        wait_for(lambda: watch.events == [("app/db", "postgres://db1", 1)], "the event")
        lease = proxy.v3("lease/grant", {"TTL": 30})["ID"]
        self.assertEqual(proxy.v3("lease/keepalive", {"ID": lease})["result"]["TTL"], "30")
        self.assertIn("key", proxy.v3("lock/lock", {"name": b64("lock"), "lease": lease}))
        self.assertIn("etcd 3.5", proxy.http("GET", "/v1/status").text)

    def test_etcd_passes_its_own_cases_through_the_proxy(self):
        tests = harness.ROOT / "tests" / "conformance"
        cases = [tests / "cases" / f"{name}.jsonl" for name in ("range", "txn", "watch", "lease")]
        for case in cases:
            result = subprocess.run(
                [sys.executable, tests / "run.py", "--server=etcd", "--as-etcd35", case,
                 f"--proxy={harness.PROGRAM} proxy", f"--port-base={harness.free_port()}"],
                capture_output=True, text=True, check=False)
            self.assertEqual(result.returncode, 0, result.stdout[-3000:] + result.stderr)

    def test_it_leaves_a_dead_or_hung_member_and_never_writes_twice(self):
        cluster = self.etcd(3)
        proxy = cluster.proxy(upstream=cluster.members[:1])
        with Load(proxy) as load:
            for number in signal.SIGKILL, signal.SIGSTOP:
                load.wait_for_progress()
                member = wait_for(lambda: upstream_of(proxy, cluster.members))
                member.signal(number)
                load.wait_for_progress()
                member.kill()
                member.start().wait_ready()
        history = [proxy.v3("kv/range", {"key": b64(Load.KEY), "revision": revision})["kvs"][0]
                   for revision in range(2, proxy.put("end", ""))]
        self.assertLessEqual(len(load.written), len(history))
        self.assertLessEqual(len(history), len(load.written) + len(load.errors))
        self.assertEqual(len({kv["value"] for kv in history}), len(history))
        self.assertEqual([error for error in load.errors if not error.startswith("ApiError")], [])

    def test_callers_keep_their_own_rights_and_never_get_the_proxys(self):
        cluster = self.etcd(1, tls=True)
        # To etcd, this proxy's certificate is root's.
        root = cluster.authority.folder / "root"
        proxy = harness.Node("proxy", [], cluster.folder, harness.free_port())
        proxy.command = [str(harness.PROGRAM), "proxy", f"--endpoints={cluster.members[0].url}",
                         f"--listen-addr={proxy.url}", f"--cacert={cluster.authority.ca}",
                         f"--cert={root}.crt", f"--key={root}.key"]
        cluster.processes.append(proxy.start())
        proxy.wait_ready().put("k", "v")
        proxy.v3("auth/user/add", {"name": "root", "password": "secret"})
        proxy.v3("auth/user/grant", {"user": "root", "role": "root"})
        proxy.v3("auth/enable")

        def basic(password):
            return {"Authorization": "Basic " + base64.b64encode(b"root:" + password).decode()}
        token = proxy.v3("auth/authenticate", {"name": "root", "password": "secret"})["token"]
        self.assertEqual(proxy.get("k", token=token), "v")
        self.assertEqual(proxy.get("k", headers=basic(b"secret")), "v")
        for headers, words in ({}, "user name is empty"), (basic(b"x"), "authentication failed"):
            with self.assertRaisesRegex(ApiError, words):
                proxy.get("k", headers=headers)
