"""Who uses a cluster: `holdfast top`, /v1/top, tenants' metrics, slow requests and the doctor."""

import json
import re
import threading
from types import SimpleNamespace

import pytest

import harness
from harness import wait_for
from harness.sockets import Raw

USAGE, DENIED = 2, 6


def add_tenants(member):
    """Returns the tokens of root, shop, and blog, which is in a jail."""
    root = member.cli("auth", "init").stdout.strip()

    def add(name, *flags):
        return member.cli("--token", root, "tenant", "add", name, "--prefix", f"{name}/",
                          *flags).stdout.strip()
    return SimpleNamespace(root=root, shop=add("shop"), blog=add("blog", "--jail"))


def top(node, token=None, query=""):
    reply = node.http("GET", f"/v1/top?limit=100&{query}", token=token)
    assert reply.status == 200, reply.text
    return reply.json


def count(view, table, field, **names):
    return sum(row[field] for row in view[table] if names.items() <= row.items())


def watch(node, prefix, token):
    stream = Raw.get(node, f"/v1/watch/{prefix}?prefix", f"Authorization: Bearer {token}")
    assert stream.status == 200
    return stream


def heavy_reads(node, token):
    report = node.cli("--token", token, "doctor", "-o", "json", check=False)
    return [finding["problem"] for finding in json.loads(report.stdout)["findings"]
            if finding["code"] == "heavy-reads"]


def test_each_call_counts_once_wherever_it_was_answered(make_cluster):
    cluster = make_cluster(3, member_flags=[["--io-threads=2"], [], []])
    m1, m2, m3 = cluster.members
    tokens = add_tenants(m1)
    upper = cluster.proxy(upstream=[m2])
    lower = cluster.proxy(upstream=[upper])
    nodes = (m1, m2, m3, upper, lower)
    for node in nodes:
        for number in range(3):
            node.put(f"shop/cart/{number}", "x" * 1000, token=tokens.shop)
        node.put("posts/1", "v", token=tokens.blog)
        assert node.http("GET", "/v1/kv/blog/posts/1", token=tokens.shop).status == 403
    assert m1.http("GET", "/v1/kv/a", token="forged").status == 401
    streams = [watch(node, "posts/", tokens.blog) for node in nodes]

    def counted():
        view = top(lower, tokens.root)
        return (count(view, "prefixes", "calls", user="shop", prefix="shop/cart/") == 15
                and count(view, "tenants", "refusals", user="shop", tenant=True) == 5
                and count(view, "prefixes", "watches", user="blog", prefix="blog/posts/") == 5
                and count(view, "tenants", "refusals", user="") == 1 and view)
    view = wait_for(counted)
    assert view["complete"] and view["seconds"] == 60
    assert 15_000 < count(view, "tenants", "received_bytes", user="shop") < 17_000
    assert count(view, "tenants", "time_us", user="shop") > 0
    assert count(view, "callers", "watches", address=harness.HOST, proxy="") == 3
    assert count(view, "callers", "watches", address=harness.HOST, proxy=harness.HOST) == 2

    # Members never see the reads that a cache answers.
    m1.put("shop/cached/k", "x" * 10_000, token=tokens.root)
    wait_for(lambda: lower.get("shop/cached/k", token=tokens.shop)
             and lower.metric("holdfast_proxy_cache_hits_total") > 0, "a hit")
    before = lower.metric("holdfast_proxy_cache_misses_total")
    for _ in range(200):
        lower.get("shop/cached/k", token=tokens.shop)
    assert lower.metric("holdfast_proxy_cache_misses_total") == before
    wait_for(lambda: count(top(m3, tokens.root), "prefixes", "sent_bytes", user="shop",
                           prefix="shop/cached/") > 2_000_000)

    # A tenant sees only itself, and one in a jail does not learn its prefix.
    for node in (m1, lower):
        own = top(node, tokens.blog)
        assert {row["user"] for table in ("tenants", "callers", "prefixes")
                for row in own[table]} == {"blog"}
        assert {row["prefix"] for row in own["prefixes"]} == {"posts/"}
        assert node.http("GET", "/v1/top?tenant=shop", token=tokens.blog).status == 403
        assert node.http("GET", "/v1/top").status == 401
    assert [row["user"] for row in top(m1, tokens.root, "tenant=blog")["tenants"]] == ["blog"]
    assert top(m1, tokens.root, "sort=watches")["tenants"][0]["user"] == "blog"
    for query in ("sort=%FF", "since=2m", "limit=1001"):
        assert m1.http("GET", f"/v1/top?{query}", token=tokens.root).status == 400

    def command(token, *flags):
        return lower.cli("--token", token, "top", *flags, check=False)
    assert re.search(r"on 3 of 3 members(.|\n)*\nshop/cached/ +shop +\d+ ",
                     command(tokens.root, "-o", "table").stdout)
    assert re.search(r"^prefix\tposts/\tblog\t\d+\t", command(tokens.blog).stdout, re.M)
    assert len(json.loads(command(tokens.root, "-o", "json", "--limit=1").stdout)["callers"]) == 1
    assert command(tokens.blog, "--tenant=shop").returncode == DENIED
    assert command(tokens.root, "--since=1h").returncode == USAGE

    page = lower.http("GET", "/v1/metrics", token=tokens.root).text

    def by_member(metric, tenant):
        pattern = rf'^holdfast_tenant_{metric}{{member="m\d",tenant="{tenant}"}} (\d+)$'
        return sorted(map(int, re.findall(pattern, page, re.M)))
    # The proxies count with whichever member they have chosen.
    assert by_member("refusals_total", "shop") == by_member("watches", "blog") == [1, 1, 3]
    assert 'tenant="root"' not in page
    page = m3.http("GET", "/v1/metrics?tenant=blog", token=tokens.blog).text
    assert "holdfast_tenant_calls_total" in page and "shop" not in page
    assert not any(re.search("shop|blog", node.http("GET", "/metrics").text) for node in nodes)

    # Watches end with their client, or with their proxy.
    streams[0].close()
    lower.kill()
    wait_for(lambda: count(top(m1, tokens.root), "tenants", "watches") == 3)
    m3.kill()
    missing = {"name": "m3", "problem": "it did not answer"}
    wait_for(lambda: missing in upper.http("GET", "/v1/top", token=tokens.shop).json.get(
        "members", []))
    assert not top(m1, tokens.shop)["complete"]
    wait_for(lambda: 'member "m3" is not counted' in m1.cli("--token", tokens.root, "top").stderr)


@pytest.mark.parametrize("proxied", [False, True], ids=["member", "proxy"])
def test_history_leases_and_waiting_reads_count_under_their_keys(make_cluster, proxied):
    cluster = make_cluster(1, ["--warning-unary-request-duration=1us"])
    member = cluster.members[0]
    node = cluster.proxy() if proxied else member

    def ask(method, path, body=None, status=200):
        reply = node.http(method, f"/v1/{path}", body)
        assert reply.status == status, reply.text
        return reply

    loaded = ask("POST", "load/a/loaded", json.dumps({"key": "k", "value": "x" * 5000})).json
    revision = loaded["revision"]
    ask("GET", "history/a/history?prefix")
    ask("GET", "export/a/export")
    ask("POST", f"revert/a/revert?prefix&to={revision}&dry_run")
    ask("POST", f"revert/a/revert?prefix&to={revision}")
    # It counts its keys, and then watches them.
    ask("GET", f"kv/a/wait?prefix&after={revision}&wait=100ms", status=304)
    expected = {"a/loaded": 2, "a/history": 1, "a/export": 1, "a/revert": 2, "a/wait": 2}

    def calls():
        return {row["prefix"]: row["calls"] for row in top(node)["prefixes"]}
    wait_for(lambda: calls() == expected)
    view = top(node)
    assert count(view, "prefixes", "received_bytes", prefix="a/loaded") > 5000
    assert count(view, "prefixes", "slow_calls", prefix="a/wait") == 1

    # A grant counts once, and asking adds a few calls. The watch is in the proxy's last report.
    grants = 300
    before = count(top(member), "tenants", "calls")
    for _ in range(grants):
        node.v3("lease/grant", {"TTL": 60})
    assert Raw.get(node, "/v1/watch/a/last/?prefix").status == 200

    def counted():
        everybody, = top(member)["tenants"]
        added = everybody["calls"] - before
        return everybody["watches"] == 1 and added >= grants and added
    assert wait_for(counted, interval=0.5) < 2 * grants


@pytest.mark.parametrize("proxied", [False, True], ids=["member", "proxy"])
def test_the_doctor_names_a_tenant_that_lists_in_loops(make_cluster, proxied):
    cluster = make_cluster()
    member = cluster.members[0]
    tokens = add_tenants(member)
    node = cluster.proxy() if proxied else member
    for number in range(200):
        node.http("PUT", f"/v1/kv/shop/big/{number}", "x" * 100_000, token=tokens.shop)
        node.get("k", token=tokens.blog)

    def listing():
        return node.http("GET", "/v1/kv/shop/big/?prefix", token=tokens.shop)
    assert len(listing().body) > 20_000_000
    wait_for(lambda: count(top(node, tokens.root), "tenants", "large_calls") == 1)
    assert not heavy_reads(node, tokens.root)

    stop = threading.Event()

    def loop():
        while not stop.is_set():
            listing()
    for thread in [threading.Thread(target=loop) for _ in range(4)]:
        thread.start()
        harness.defer(lambda thread=thread: (stop.set(), thread.join()))
    problem, = wait_for(lambda: heavy_reads(node, tokens.root), "a finding", interval=0.3)
    assert problem.startswith('tenant "shop"') and '"shop/big/"' in problem
    wait_for(lambda: heavy_reads(node, tokens.shop), "the tenant to be told", interval=0.3)
    assert "shop" not in node.http("GET", "/v1/status", token=tokens.blog).text
    busiest = top(node, tokens.root)["prefixes"][0]
    assert busiest["prefix"] == "shop/big/" and 0 < busiest["reading_us"] <= busiest["time_us"]


def test_a_slow_request_is_logged_once_and_without_its_value(make_cluster):
    everything = "--warning-unary-request-duration=1us"
    cluster = make_cluster(1, [everything])
    member, proxy = cluster.members[0], cluster.proxy(everything)
    tokens = add_tenants(member)
    for _ in range(3):
        member.put('shop/"\n', "a private value", token=tokens.shop)
        proxy.put("k", "a private value", token=tokens.blog)
    member.wait_for_log('by user "shop"')
    line, = (line for line in member.log().splitlines() if 'by user "shop"' in line)
    assert re.search(rf'slow request: Put of key "shop/\\"\\\w+" by user "shop" at '
                     rf'"{harness.HOST}" took \d+ ms.*; \d+ bytes in, \d+ bytes out, OK', line)
    proxy.wait_for_log('slow request: Put of key "blog/k" by user "blog"')
    member.wait_for_log(f'by user "blog" at "{harness.HOST}" through the proxy at')
    for node in (member, proxy):
        assert node.metric("holdfast_slow_requests_total") >= 3
        assert not any(secret in node.log() for secret in ("private", *vars(tokens).values()))
