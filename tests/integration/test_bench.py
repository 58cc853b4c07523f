"""`holdfast bench` does the work that it reports, shows its errors, and leaves no trace."""

import json
import re
import signal

import pytest

import harness
from bench import chart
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


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(1)


@pytest.fixture
def member(cluster):
    return cluster.members[0]


def start_bench(cluster, member, *arguments):
    process = cluster.spawn("bench", harness.PROGRAM, *member.cli_flags(), "bench",
                            *arguments, "-o", "json")
    process.wait_for_log("measuring")
    return process


def report_of(process):
    return json.loads(next(line for line in process.log().splitlines() if line[0] == "{"))


def test_every_put_that_it_reports_was_made(member):
    before = revision(member)
    report = bench(member, "put", "--requests", 500, "--dataset", "kept")
    assert (report["requests"]["done"], report["errors"]) == (500, {})
    assert revision(member) - before == 500
    times = [report["requests"][f"{name}_ms"] for name in ("p50", "p99", "p999", "max")]
    assert times == sorted(times)
    assert times[0] > 0


def test_a_fixed_rate_sends_all_that_were_due_however_slow_the_machine(member):
    report = bench(member, "mixed", "--rate", 1000, "--duration", "200ms")
    assert report["requests"]["done"] == 200
    assert set(report["operations"]) == {"get", "put"}


def test_each_workload_leaves_the_cluster_as_it_found_it(member):
    neighbours = ("holdfast-bench", "holdfast-bench/mine", "holdfast-bench0", "z")
    first = min(member.put(key, "mine") for key in neighbours)
    for workload in ("put", "get", "mixed", "list", "kubernetes"):
        assert bench(member, workload, "--requests", 200)["errors"] == {}
    bench(member, "idle", "--duration", "1ms", "--watchers", 1500, "--leases", 50)
    assert count(member) == len(neighbours)
    assert "leases" not in member.v3("lease/leases")
    # Nothing was compacted.
    member.v3("kv/range", {"key": b64("z"), "revision": first})


def test_the_kubernetes_mix_sees_every_update_and_compacts_when_asked(cluster, member):
    first = member.put("k", "v")
    run = start_bench(cluster, member, "kubernetes", "--keys", 300, "--watchers", 32, "--rate", 500,
                                       "--duration", "1h", "--compact-every", "200ms")
    harness.wait_for(lambda: revision(member) > first + 100 and member.http(
        "POST", "/v3/kv/range", json.dumps({"key": b64("k"), "revision": first})).status != 200)
    run.signal(signal.SIGINT)
    run.wait()
    report = report_of(run)
    done = {name: each["done"] for name, each in report["operations"].items()}
    assert done["watch event"] == 2 * (done["update"] - report["conflicts"])
    assert done["create"] > 0
    assert report["ended_early"] == "interrupted"
    assert count(member) == 1


def test_a_named_set_is_loaded_once_and_stays_until_it_is_cleaned(member):
    assert bench(member, "load", "--dataset", "a")["loaded"] == 300
    assert bench(member, "load", "--dataset", "a")["loaded"] == 0
    more = member.cli("bench", "load", "--dataset", "a", "--keys", 5000, "-o", "json")
    assert json.loads(more.stdout)["loaded"] == 4700
    assert count(member, "holdfast-bench/a/k/") == 5000
    for workload in ("get", "put"):
        other = member.cli("bench", workload, "--dataset", "a", "--value-size", 9,
                           check=False)
        assert 'values of "256" bytes' in other.stderr
    bench(member, "load", "--dataset", "ab")
    bench(member, "load", "--dataset", "b")
    member.put("holdfast-bench/mine", "v")
    bench(member, "clean", "--dataset", "a")
    assert count(member, "holdfast-bench/a/") == 0
    assert count(member, "holdfast-bench/ab/k/") == 300
    bench(member, "clean")
    assert count(member) == 1


def test_wrong_answers_are_counted_and_fail_the_run(member):
    bench(member, "load", "--dataset", "a")
    member.cli("del", "holdfast-bench/a/k/", "--prefix")
    result = member.cli("bench", "get", "--dataset", "a", "--keys", 300, "--requests", 50,
                        check=False)
    assert result.returncode == 1
    assert "get\t0\t50\t" in result.stdout
    assert "error\t50 x a key that was loaded is missing" in result.stdout


def test_a_server_that_dies_is_reported_with_the_keys_that_are_left(cluster, member):
    run = start_bench(cluster, member, "put", "--rate", 200, "--duration", "1h")
    member.kill()
    run.wait_for_log(" errors")
    run.signal(signal.SIGINT)
    assert run.wait() == 1
    report = report_of(run)
    assert sum(report["errors"].values()) == report["requests"]["failed"]
    assert "unknown" in report["server_cpu"]
    assert "holdfast bench clean" in run.log()


def test_it_stores_no_more_than_it_is_allowed(member):
    before = revision(member)
    refused = member.cli("bench", "get", "--keys", 10_000_000, check=False)
    assert (refused.returncode, revision(member)) == (2, before)
    assert "--max-written" in refused.stderr
    report = bench(member, "put", "--value-size", "100kB", "--max-written", "1MB",
                   "--duration", "1h")
    assert report["requests"]["done"] == 9
    assert "--max-written" in report["ended_early"]


def test_by_default_it_cannot_fill_a_cluster(make_cluster):
    small = make_cluster(1, flags=["--quota-backend-bytes=2MB"]).members[0]
    for _ in range(3):
        report = bench(small, "put", "--value-size", "10kB", "--duration", "1h")
        assert report["errors"] == {}
    small.put("there is", "room for others")


def test_server_cpu_comes_from_metrics_or_from_processes(member):
    for source in ((), ("--metrics", member.url), ("--pids", member.process.pid)):
        report = bench(member, "get", "--requests", 3000, *source)
        assert report["server_cpu"]["us_per_request"] > 0, source


def test_mistakes_are_named(cluster, member):
    for words, cause in ((("sprint",), "unknown workload"), (("load",), "--dataset"),
                         (("put", "--dataset", "a/b"), "slash"),
                         (("put", "--max-value-size", 1), "below --value-size"),
                         (("put", "--pids", "me"), "not a process id"),
                         (("kubernetes", "--value-size", 1), "at least 8"),
                         (("put", "--metrics", cluster.new_url()), "/metrics")):
        result = member.cli("bench", *words, check=False)
        assert result.returncode != 0, words
        assert cause in result.stderr
    assert count(member) == 0


def test_the_examples_of_the_manual_run(member):
    page = (harness.ROOT / "docs" / "guides" / "benchmark.md").read_text()
    examples = re.findall(r"^holdfast (bench .*)$", page, re.M)
    assert examples
    for example in examples:
        member.cli(*example.split(), "--keys", 100, "--duration", "10ms")
    assert count(member) == 0


def test_over_tls_with_a_token_or_a_password(make_cluster):
    member = make_cluster(1, tls=True, flags=["--bcrypt-cost=4"]).members[0]
    member.cli("auth", "init")
    token = member.cli("tenant", "add", "shop", "--prefix", "shop/").stdout.strip()
    member.cli("tenant", "set", "shop", "--password-file", "-", stdin="secret")
    for identity in (("--token", token), ("--user", "shop:secret")):
        report = bench(member, "kubernetes", "--requests", 500, "--prefix", "shop/", *identity)
        assert "us_per_request" in report["server_cpu"]
        outside = member.cli("bench", "put", *identity, check=False)
        assert outside.returncode == 6, outside.stderr
    assert count(member) == 0


def test_the_chart_shows_the_tables_of_the_manual():
    page = harness.ROOT / "docs" / "reference" / "performance.md"
    assert chart.draw(page.read_text("utf-8")) == page.with_suffix(".svg").read_text("utf-8")
