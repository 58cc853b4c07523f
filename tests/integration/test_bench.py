"""`holdfast bench` does the work that it reports, shows its errors, and leaves no trace."""

import json
import re
import signal
import subprocess
import sys

import harness
from harness import b64


def count(node, prefix="", **options):
    end = prefix[:-1] + chr(ord(prefix[-1]) + 1) if prefix else "\0"
    request = {"key": b64(prefix or "\0"), "range_end": b64(end), "count_only": True}
    return int(node.v3("kv/range", request, **options).get("count", 0))


def revision(node):
    return int(node.v3("maintenance/status")["header"]["revision"])


def bench(node, workload, *flags, **options):
    return json.loads(node.cli("bench", workload, "-o", "json", "--keys", 300, *flags,
                               **options).stdout)


class BenchTest(harness.TestCase):
    def setUp(self):
        self.servers = self.cluster(1)
        self.member = self.servers.members[0]

    def start_bench(self, *arguments):
        process = self.servers.spawn("bench", harness.PROGRAM, *self.member.cli_flags(), "bench",
                                     *arguments, "-o", "json")
        process.wait_for_log("measuring")
        return process

    @staticmethod
    def report_of(process):
        return json.loads(next(line for line in process.log().splitlines() if line[0] == "{"))

    def test_every_put_that_it_reports_was_made(self):
        before = revision(self.member)
        report = bench(self.member, "put", "--requests", 500, "--dataset", "kept")
        self.assertEqual((report["requests"]["done"], report["errors"]), (500, {}))
        self.assertEqual(revision(self.member) - before, 500)
        times = [report["requests"][f"{name}_ms"] for name in ("p50", "p99", "p999", "max")]
        self.assertEqual(times, sorted(times))
        self.assertGreater(times[0], 0)

    def test_a_fixed_rate_sends_all_that_were_due_however_slow_the_machine(self):
        report = bench(self.member, "mixed", "--rate", 1000, "--duration", "200ms")
        self.assertEqual(report["requests"]["done"], 200)
        self.assertEqual(set(report["operations"]), {"get", "put"})

    def test_each_workload_leaves_the_cluster_as_it_found_it(self):
        neighbours = ("holdfast-bench", "holdfast-bench/mine", "holdfast-bench0", "z")
        first = min(self.member.put(key, "mine") for key in neighbours)
        for workload in ("put", "get", "mixed", "list", "kubernetes"):
            self.assertEqual(bench(self.member, workload, "--requests", 200)["errors"], {})
        bench(self.member, "idle", "--duration", "1ms", "--watchers", 1500, "--leases", 50)
        self.assertEqual(count(self.member), len(neighbours))
        self.assertNotIn("leases", self.member.v3("lease/leases"))
        # Nothing was compacted.
        self.member.v3("kv/range", {"key": b64("z"), "revision": first})

    def test_the_kubernetes_mix_sees_every_update_and_compacts_when_asked(self):
        first = self.member.put("k", "v")
        run = self.start_bench("kubernetes", "--keys", 300, "--watchers", 32, "--rate", 500,
                               "--duration", "1h", "--compact-every", "200ms")
        harness.wait_for(lambda: revision(self.member) > first + 100 and self.member.http(
            "POST", "/v3/kv/range", json.dumps({"key": b64("k"), "revision": first})).status != 200)
        run.signal(signal.SIGINT)
        run.wait()
        report = self.report_of(run)
        done = {name: each["done"] for name, each in report["operations"].items()}
        self.assertEqual(done["watch event"], 2 * (done["update"] - report["conflicts"]))
        self.assertGreater(done["create"], 0)
        self.assertEqual(report["ended_early"], "interrupted")
        self.assertEqual(count(self.member), 1)

    def test_a_named_set_is_loaded_once_and_stays_until_it_is_cleaned(self):
        self.assertEqual(bench(self.member, "load", "--dataset", "a")["loaded"], 300)
        self.assertEqual(bench(self.member, "load", "--dataset", "a")["loaded"], 0)
        more = self.member.cli("bench", "load", "--dataset", "a", "--keys", 5000, "-o", "json")
        self.assertEqual(json.loads(more.stdout)["loaded"], 4700)
        self.assertEqual(count(self.member, "holdfast-bench/a/k/"), 5000)
        for workload in ("get", "put"):
            other = self.member.cli("bench", workload, "--dataset", "a", "--value-size", 9,
                                    check=False)
            self.assertIn('values of "256" bytes', other.stderr)
        bench(self.member, "load", "--dataset", "ab")
        bench(self.member, "load", "--dataset", "b")
        self.member.put("holdfast-bench/mine", "v")
        bench(self.member, "clean", "--dataset", "a")
        self.assertEqual(count(self.member, "holdfast-bench/a/"), 0)
        self.assertEqual(count(self.member, "holdfast-bench/ab/k/"), 300)
        bench(self.member, "clean")
        self.assertEqual(count(self.member), 1)

    def test_wrong_answers_are_counted_and_fail_the_run(self):
        bench(self.member, "load", "--dataset", "a")
        self.member.cli("del", "holdfast-bench/a/k/", "--prefix")
        result = self.member.cli("bench", "get", "--dataset", "a", "--keys", 300, "--requests", 50,
                                 check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("get\t0\t50\t", result.stdout)
        self.assertIn("error\t50 x a key that was loaded is missing", result.stdout)

    def test_a_server_that_dies_is_reported_with_the_keys_that_are_left(self):
        run = self.start_bench("put", "--rate", 200, "--duration", "1h")
        self.member.kill()
        run.wait_for_log(" errors")
        run.signal(signal.SIGINT)
        self.assertEqual(run.wait(), 1)
        report = self.report_of(run)
        self.assertEqual(sum(report["errors"].values()), report["requests"]["failed"])
        self.assertIn("unknown", report["server_cpu"])
        self.assertIn("holdfast bench clean", run.log())

    def test_it_stores_no_more_than_it_is_allowed(self):
        before = revision(self.member)
        refused = self.member.cli("bench", "get", "--keys", 10_000_000, check=False)
        self.assertEqual((refused.returncode, revision(self.member)), (2, before))
        self.assertIn("--max-written", refused.stderr)
        report = bench(self.member, "put", "--value-size", "100kB", "--max-written", "1MB",
                       "--duration", "1h")
        self.assertEqual(report["requests"]["done"], 9)
        self.assertIn("--max-written", report["ended_early"])

    def test_by_default_it_cannot_fill_a_cluster(self):
        small = self.cluster(1, flags=["--quota-backend-bytes=2MB"]).members[0]
        for _ in range(3):
            report = bench(small, "put", "--value-size", "10kB", "--duration", "1h")
            self.assertEqual(report["errors"], {})
        small.put("there is", "room for others")

    def test_server_cpu_comes_from_metrics_or_from_processes(self):
        for source in ((), ("--metrics", self.member.url), ("--pids", self.member.process.pid)):
            report = bench(self.member, "get", "--requests", 3000, *source)
            self.assertGreater(report["server_cpu"]["us_per_request"], 0, source)

    def test_mistakes_are_named(self):
        for words, cause in ((("sprint",), "unknown workload"), (("load",), "--dataset"),
                             (("put", "--dataset", "a/b"), "slash"),
                             (("put", "--max-value-size", 1), "below --value-size"),
                             (("put", "--pids", "me"), "not a process id"),
                             (("kubernetes", "--value-size", 1), "at least 8"),
                             (("put", "--metrics", self.servers.new_url()), "/metrics")):
            result = self.member.cli("bench", *words, check=False)
            self.assertNotEqual(result.returncode, 0, words)
            self.assertIn(cause, result.stderr)
        self.assertEqual(count(self.member), 0)

    def test_the_examples_of_the_manual_run(self):
        page = (harness.ROOT / "docs" / "benchmark.md").read_text()
        examples = re.findall(r"^holdfast (bench .*)$", page, re.M)
        self.assertTrue(examples)
        for example in examples:
            self.member.cli(*example.split(), "--keys", 100, "--duration", "10ms")
        self.assertEqual(count(self.member), 0)


class TenantTest(harness.TestCase):
    def test_over_tls_with_a_token_or_a_password(self):
        member = self.cluster(1, tls=True, flags=["--bcrypt-cost=4"]).members[0]
        member.cli("auth", "init")
        token = member.cli("tenant", "add", "shop", "--prefix", "shop/").stdout.strip()
        member.cli("tenant", "set", "shop", "--password-file", "-", stdin="secret")
        for identity in (("--token", token), ("--user", "shop:secret")):
            report = bench(member, "kubernetes", "--requests", 500, "--prefix", "shop/", *identity)
            self.assertIn("us_per_request", report["server_cpu"])
            outside = member.cli("bench", "put", *identity, check=False)
            self.assertEqual(outside.returncode, 6, outside.stderr)
        self.assertEqual(count(member), 0)


class SuiteTest(harness.TestCase):
    def test_the_chart_shows_the_tables_of_the_manual(self):
        draw = "import chart, sys; sys.stdout.write(chart.draw(sys.stdin.read()))"
        page = harness.ROOT / "docs" / "performance.md"
        drawn = subprocess.check_output([sys.executable, "-B", "-X", "utf8", "-c", draw],
                                        input=page.read_bytes(),
                                        cwd=harness.ROOT / "tests" / "bench")
        self.assertEqual(drawn, page.with_suffix(".svg").read_bytes())
