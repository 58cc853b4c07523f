"""A proxy in front of real members."""

import contextlib
import select
import signal
import socket
import threading

import harness
from harness import ApiError, b64, wait_for
from proxy_load import Load, Watch, metric, upstream_of


class CountingRelay:
    """Passes TCP connections on to a port, and counts their bytes in both directions."""

    def __init__(self):
        self.listener = socket.create_server((harness.HOST, harness.free_port()))
        self.url = f"http://{harness.HOST}:{self.listener.getsockname()[1]}"
        self.bytes, self._closed = 0, False

    def start(self, port):
        self._thread = threading.Thread(target=self._run, args=(port,))
        self._thread.start()

    def _run(self, port):
        partners = {}
        while not self._closed:
            for ready in select.select([self.listener, *partners], [], [], 0.05)[0]:
                if ready is self.listener:
                    near, far = ready.accept()[0], socket.create_connection((harness.HOST, port))
                    partners.update({near: far, far: near})
                    for end in near, far:
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                elif ready in partners and not self._pass_on(ready, partners[ready]):
                    partners.pop(partners[ready]).close()
                    partners.pop(ready).close()
        for end in self.listener, *partners:
            end.close()

    def _pass_on(self, source, sink):
        with contextlib.suppress(ConnectionError):
            data = source.recv(65536)
            self.bytes += len(data)
            sink.sendall(data)
            return bool(data)
        return False

    def close(self):
        self._closed = True
        self._thread.join()


class FailoverTest(harness.TestCase):
    def assert_unnoticed(self, load, watch):
        self.assertEqual(load.errors, [])
        wait_for(lambda: len(watch.events) >= len(load.written) or watch.ending, "every event")
        self.assertIsNone(watch.ending)
        self.assertEqual([version for _, _, version in watch.events],
                         list(range(1, len(load.written) + 1)))
        self.assertCountEqual([value for _, value, _ in watch.events], load.written)
        stored = load.node.v3("kv/range", {"key": b64(Load.KEY)})["kvs"][0]
        self.assertEqual(int(stored["version"]), len(load.written))

    def test_twenty_leader_kills_give_no_error_no_double_apply_and_no_gap(self):
        cluster = self.cluster(3)
        proxy = cluster.proxy(upstream=cluster.members[:1])
        watch = Watch(proxy, Load.KEY)
        with Load(proxy) as load:
            for _ in range(20):
                load.wait_for_progress()
                leader = cluster.leader()
                leader.kill()
                load.wait_for_progress()
                leader.start().wait_ready()
        self.assert_unnoticed(load, watch)

    def test_an_upstream_that_hangs_dies_or_stops_goes_unnoticed_below_a_tier(self):
        cluster = self.cluster(3)
        tier = [cluster.proxy(), cluster.proxy()]
        proxy = cluster.proxy(upstream=tier)
        watch = Watch(proxy, Load.KEY)
        with Load(proxy) as load:
            for number in signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM:
                load.wait_for_progress()
                member = wait_for(lambda: upstream_of(proxy, cluster.members))
                member.signal(number)
                load.wait_for_progress()
                member.wait() if number == signal.SIGTERM else member.kill()
                member.start().wait_ready()
            used = wait_for(lambda: next((one for one in tier if metric(one, "feeds")), None))
            used.kill()
            load.wait_for_progress()
        self.assert_unnoticed(load, watch)

    def test_without_a_majority_stale_reads_say_their_age_and_the_rest_says_why(self):
        cluster = self.cluster(1, start=False)
        proxy = cluster.proxy("--cache-prefix", "app/", ready=False)
        wait_for(lambda: proxy.http("GET", "/livez").status == 200)
        self.assertEqual(proxy.http("GET", "/readyz").status, 503)
        cluster.start()
        proxy.wait_ready()
        proxy.put("app/k", "v")
        stale = f'{{"key": "{b64("app/k")}", "serializable": true}}'
        wait_for(lambda: proxy.get("app/k") and metric(proxy, "cache_hits_total"))
        watch = Watch(proxy, "app/k")

        cluster.members[0].kill()
        proxy.wait_for_log("no majority is in reach")
        reply = proxy.http("POST", "/v3/kv/range", stale)
        self.assertEqual(reply.json["kvs"][0]["value"], b64("v"))
        self.assertGreaterEqual(int(reply.headers["Age"]), 2)
        for call in lambda: proxy.get("app/k"), lambda: proxy.put("app/k", "w"):
            with self.assertRaises(ApiError) as refused:
                call()
            self.assertEqual(refused.exception.message, "etcdserver: no leader")
        self.assertEqual(proxy.http("GET", "/readyz").status, 503)
        self.assertEqual(proxy.http("GET", "/livez").status, 200)

        cluster.start()
        cluster.members[0].put("app/k", "back")
        wait_for(lambda: watch.events == [("app/k", "back", 2)], "the watch to go on")


class HostTest(harness.TestCase):
    def test_a_cached_read_of_4_kb_costs_under_100_bytes_upstream(self):
        relay = CountingRelay()
        cluster = self.cluster(1, flags=["--advertise-client-urls", relay.url])
        relay.start(cluster.members[0].port)
        self.addCleanup(relay.close)
        proxy = cluster.proxy(upstream=[relay.url])
        value = "v" * 4096
        proxy.put("k", value)
        wait_for(lambda: proxy.get("k") and metric(proxy, "cache_hits_total"))
        before, reads = relay.bytes, 300
        for _ in range(reads):
            self.assertEqual(proxy.get("k"), value)
        print(f"{(relay.bytes - before) / reads:.0f} bytes upstream for each cached read")
        self.assertLess((relay.bytes - before) / reads, 100)
        self.assertGreater(relay.bytes, before)

    def test_a_new_proxy_takes_over_the_port_and_no_call_fails(self):
        cluster = self.cluster(1)
        old = cluster.proxy("--socket-reuse-port")
        with Load(old) as load:
            for _ in range(3):
                load.wait_for_progress()
                new = cluster.proxy("--socket-reuse-port", port=old.port)
                new.wait_for_log("upstream is")
                self.assertEqual(old.stop(), 0)
                old = new
            load.wait_for_progress()
        self.assertEqual(load.errors, [])

    def test_member_list_is_the_clusters_unless_the_proxy_advertises_itself(self):
        cluster = self.cluster(1)

        def urls(proxy):
            return [one["clientURLs"] for one in proxy.v3("cluster/member/list")["members"]]
        self.assertEqual(urls(cluster.proxy()), [[cluster.members[0].url]])
        own = "http://127.0.0.1:2379"
        self.assertEqual(urls(cluster.proxy("--advertise-client-urls", own)), [[own]])
