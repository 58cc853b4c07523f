"""What etcd cannot be asked about /v2: v3's keys, tenants, races, and changes to a directory's TTL.

tests/differential and tests/acceptance/test_v2_clients.py compare the rest with the real etcd.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from harness import b64, unb64, wait_for
from harness.sockets import Http2, Raw, peak_memory

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def ask(node, method, path, token=None, **fields):
    if method in ("PUT", "POST"):
        return node.http(method, f"/v2/keys{path}", urlencode(fields), FORM, token=token)
    return node.http(method, f"/v2/keys{path}?{urlencode(fields)}", token=token)


def keys_in(node):
    """The paths in a listing, depth first."""
    return [key for child in node.get("nodes", ()) for key in (child["key"], *keys_in(child))]


def ok(node, method, path, token=None, **fields):
    reply = ask(node, method, path, token, **fields)
    assert reply.status in (200, 201), reply.text
    return reply.json


def refused(code, node, method, path, token=None, **fields):
    reply = ask(node, method, path, token, **fields)
    assert reply.json.get("errorCode") == code, reply.text
    return reply


def stream(node, path, *headers):
    raw = Raw.get(node, f"/v2/keys{path}?wait=true&stream=true&recursive=true", *headers)
    assert raw.status == 200
    return raw


def expect(stream, action, key):
    event = stream.line()
    assert (event["action"], event["node"]["key"]) == (action, key)
    return event


def stored(node, prefix, **options):
    """The v3 keys, with their leases."""
    found = node.v3("kv/range", {"key": b64(prefix), "range_end": b64(prefix + "~")}, **options)
    return {unb64(kv["key"]): kv.get("lease") for kv in found.get("kvs", ())}


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3, ["--enable-v2"])


@pytest.fixture
def member(cluster):
    return cluster.members[0]


@pytest.fixture
def proxy(cluster):
    return cluster.proxy("--enable-v2")


@pytest.fixture
def nodes(cluster, proxy):
    return [*cluster.members, proxy]


def test_it_is_off_unless_asked_for(cluster):
    reply = ask(cluster.proxy(), "GET", "/")
    assert reply.status == 404
    assert "--enable-v2" in reply.text


def test_both_apis_share_keys_and_values(member, proxy):
    events = stream(proxy, "/shared")
    ok(member, "PUT", "/shared/old", value="from v2")
    assert member.get("/shared/old") == "from v2"
    revision = member.put("/shared/deep/er", "from v3")
    for key in ("/shared//no-path", "/shared/../no-path", "/shared/deep-x"):
        member.put(key, "")
    listing = ok(member, "GET", "/shared", recursive=True)["node"]
    assert keys_in(listing) == ["/shared/deep", "/shared/deep/er", "/shared/deep-x", "/shared/old"]
    expect(events, "set", "/shared/old")
    assert expect(events, "set", "/shared/deep/er")["node"]["modifiedIndex"] == revision
    expect(events, "set", "/shared/deep-x")
    refused(102, member, "PUT", "/shared/deep", value="x")


def test_a_v3_transaction_is_an_event_for_each_key_and_one_for_a_directory(member):
    for path in "/many/d/a", "/many/d/b/c", "/many/d-e":
        ok(member, "PUT", path)
    events = stream(member, "/many")
    member.v3("kv/txn", {"success": [
        {"request_put": {"key": b64("/many/z")}},
        {"request_delete_range": {"key": b64("/many/d"), "range_end": b64("/many/e")}}]})
    for action, key in ("delete", "/many/d-e"), ("delete", "/many/d"), ("set", "/many/z"):
        expect(events, action, key)


def test_a_v3_write_outdates_what_v2_noted(member):
    ok(member, "PUT", "/noted/a", value="1", ttl=600, prevExist=False)
    member.put("/noted/a", "2")
    assert "ttl" not in ok(member, "GET", "/noted/a")["node"]
    member.v3("kv/deleterange", {"key": b64("/noted/a")})
    assert "nodes" not in ok(member, "GET", "/noted")["node"]
    ok(member, "DELETE", "/noted", dir=True)
    assert stored(member, "/noted") == {}


def test_a_long_listing_is_whole(member, proxy):
    for batch in range(12):
        puts = [{"request_put": {"key": b64(f"/long/{name}/{batch:02}{i:03}")}}
                for name in ("a", "b") for i in range(64)]
        member.v3("kv/txn", {"success": puts})
    ok(member, "PUT", "/long/c", value="last", ttl=600)
    assert (keys_in(ok(proxy, "GET", "/long", quorum=True)["node"])
            == ["/long/a", "/long/b", "/long/c"])
    every = ok(proxy, "GET", "/long", recursive=True, quorum=True)["node"]
    assert len(keys_in(every)) == 12 * 128 + 3
    assert "ttl" in every["nodes"][-1]
    refused(209, proxy, "PUT", "/long", dir=True, prevExist=True, ttl=600)


def test_expiry_is_an_event_and_a_refresh_is_none(member, proxy):
    events = stream(proxy, "/ttl")
    ok(member, "PUT", "/ttl/deleted", value="v", ttl=600)
    ok(member, "DELETE", "/ttl/deleted")
    ok(member, "PUT", "/ttl/file", value="v", ttl=600)
    ok(member, "PUT", "/ttl/file", refresh=True, ttl=1)
    expect(events, "set", "/ttl/deleted")
    assert "ttl" in expect(events, "delete", "/ttl/deleted")["prevNode"]
    expect(events, "set", "/ttl/file")
    assert expect(events, "expire", "/ttl/file")["prevNode"]["value"] == "v"
    wait_for(lambda: stored(member, "/ttl") == {"/ttl/": None})


def test_a_directory_takes_its_contents_with_it(member, proxy):
    ok(member, "PUT", "/dir/a/b", value="v")
    ok(member, "PUT", "/dir/own", value="v", ttl=600)
    before = ok(member, "GET", "/dir/a", recursive=True)
    whole, inner = stream(proxy, "/dir"), stream(member, "/dir/a/b")
    ok(member, "PUT", "/dir", dir=True, prevExist=True, ttl=300)
    assert ok(member, "GET", "/dir/a", recursive=True) == before
    ok(proxy, "PUT", "/dir/c/d", value="v")
    ok(proxy, "PUT", "/dir", dir=True, prevExist=True, refresh=True, ttl=1)
    expect(whole, "update", "/dir")
    expect(whole, "set", "/dir/c/d")
    for events in whole, inner:
        assert expect(events, "expire", "/dir")["prevNode"]["dir"]
    assert stored(member, "/dir") == {}


def test_a_node_gets_its_own_ttl_back_when_its_directory_outlasts_it(member):
    ok(member, "PUT", "/outer", dir=True, ttl=300)
    ok(member, "PUT", "/outer/own", value="v", ttl=600)
    for i in range(60):
        member.put(f"/outer/{i}", "")
    ok(member, "PUT", "/outer", dir=True, prevExist=True, ttl=400)
    assert len(set(stored(member, "/outer/").values())) == 1
    ok(member, "PUT", "/outer", dir=True, prevExist=True)
    leases = stored(member, "/outer/")
    assert [key for key in leases if leases[key]] == ["/outer/own", "/outer/own\0.v2"]
    left = member.v3("lease/timetolive", {"ID": leases["/outer/own"]})["TTL"]
    assert 400 < int(left) <= 600, left


def in_parallel(nodes, work, workers=12):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, (nodes[i % len(nodes)] for i in range(workers))))


def test_no_swap_is_lost_in_a_race(member, nodes):
    def count(node):
        for _ in range(4):
            while True:
                seen = ok(node, "GET", "/race/counter", quorum=True)["node"]
                reply = ask(node, "PUT", "/race/counter", value=int(seen["value"]) + 1,
                            prevIndex=seen["modifiedIndex"])
                if reply.status == 200:
                    break
                assert reply.json["errorCode"] == 101

    ok(member, "PUT", "/race/counter", value=0)
    in_parallel(nodes, count)
    assert member.get("/race/counter") == "48"


def test_of_rivals_one_creates_and_nothing_is_both_file_and_directory(member, nodes):
    for round_number in range(5):
        path = f"/rivals/{round_number}/x"
        statuses = in_parallel(
            nodes, lambda node: ask(node, "PUT", path, prevExist=False, ttl=600).status)
        assert sorted(statuses) == [201] + [412] * 11
        in_parallel(nodes, lambda node: ask(
            node, "PUT", f"{path}y/z" if nodes.index(node) % 2 else f"{path}y"))
        assert set(stored(member, f"{path}y")) in ({f"{path}y"}, {f"{path}y/", f"{path}y/z"})


def test_racing_sets_each_name_the_one_before(member, nodes):
    replies = in_parallel(nodes, lambda node: [ok(node, "PUT", "/hot/key", ttl=600)
                                               for _ in range(4)])
    events = sorted(sum(replies, []), key=lambda event: event["node"]["modifiedIndex"])
    assert ([event.get("prevNode", {}).get("modifiedIndex") for event in events]
            == [None] + [event["node"]["modifiedIndex"] for event in events[:-1]])
    ok(member, "GET", "/hot/key", quorum=True)


def test_in_order_keys_rise_in_the_order_of_their_commits(member, nodes):
    replies = in_parallel(nodes, lambda node: [ok(node, "POST", "/queue")["node"]
                                               for _ in range(5)])
    made = sorted(sum(replies, []), key=lambda node: node["createdIndex"])
    assert ok(member, "GET", "/queue", quorum=True)["node"]["nodes"] == made


def test_bad_input_is_named(member):
    for code, words, path, fields in (
            (209, "zero byte", "/a%00b", {}), (209, "60 names", "/a" * 61, {}),
            (209, "8192 bytes", "/" + "a" * 8192, {}),
            (210, "escape", "/a%zz", {}), (202, "at most", "/a", {"ttl": 2 ** 63}),
            (209, "too large", "/a", {"value": "x" * (1600 << 10)})):
        assert words in refused(code, member, "PUT", path, **fields).text
    ok(member, "PUT", "/deep" * 60, ttl=600)
    endless = Raw(member, "PUT /v2/keys/a HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n")
    assert endless.head() == 413


def test_scripts_get_etcds_capitals_and_http2_gets_none(member):
    assert "X-Etcd-Index" in ask(member, "GET", "/").headers.keys()
    answer = Http2(member).call("/v2/keys/over-http2", content_type="text/plain")
    assert "x-etcd-index" in answer.headers


def test_web_pages_are_kept_out(member):
    for headers in ({"Origin": "https://other.example"}, {"Host": "rebound.example"}):
        for method, path in ("POST", "/v2/keys/page"), ("GET", "/v2/members"):
            assert member.http(method, path, headers=headers).status == 403
    refused(100, member, "GET", "/page")


def test_a_compacted_index_is_cleared_and_a_stopping_member_ends_its_waits(make_cluster):
    cluster = make_cluster(1, ["--enable-v2"])
    member = cluster.members[0]
    last = [member.put("/k", "v") for _ in range(4)][-1]
    member.v3("kv/compaction", {"revision": last - 1})
    for node in member, cluster.proxy("--enable-v2"):
        reply = refused(401, node, "GET", "/k", wait=True, waitIndex=2)
        assert (reply.status, reply.json["index"]) == (400, last)
        assert f"[{last - 1}/2]" in reply.json["cause"]
    waiting = Raw.get(member, "/v2/keys/k?wait=true")
    assert member.stop() == 0
    assert waiting.chunk() == b""


def test_a_listing_that_swells_is_never_held_whole(make_cluster):
    member = make_cluster(1, ["--enable-v2"]).members[0]
    # Each of these is 59 nodes, and each of their bytes takes six in JSON.
    puts = [{"request_put": {"key": b64(f"/t/{i}" + "\1" * 8000 + "/a" * 58)}}
            for i in range(40)]
    member.v3("kv/txn", {"success": puts})
    before = peak_memory(member)
    listing = Raw(member, "GET /v2/keys/t?recursive=true HTTP/1.0\r\n\r\n")
    assert listing.head() == 200
    body = listing.file.read()
    assert body.count(b'"key"') == 1 + 59 * len(puts) and body.endswith(b"]}}\n")
    assert peak_memory(member) - before < len(body) / 2
    assert len(ok(member, "GET", "/t")["node"]["nodes"]) == len(puts)


def test_a_full_store_takes_every_delete(make_cluster):
    member = make_cluster(1, ["--enable-v2"]).members[0]
    ok(member, "PUT", "/k", value="v", ttl=600)
    member_id = member.v3("maintenance/status")["leader"]
    member.v3("maintenance/alarm",
              {"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": member_id})
    assert ask(member, "PUT", "/other").status == 429
    ok(member, "DELETE", "/k", prevValue="v")
    assert stored(member, "/") == {}


@pytest.fixture
def guarded(make_cluster):
    """A member and a proxy with auth on, and root's token."""
    cluster = make_cluster(1, ["--enable-v2"])
    member = cluster.members[0]
    root = json.loads(member.cli("auth", "init", "-o", "json").stdout)["token"]
    return SimpleNamespace(member=member, root=root, nodes=[member, cluster.proxy("--enable-v2")])


def tenant(guarded, name, **settings):
    return guarded.member.http("PUT", f"/v1/tenants/{name}", json.dumps(settings),
                               token=guarded.root).json["token"]


def test_a_tenant_has_its_subtree_and_nothing_else(guarded):
    for node in guarded.nodes:
        top = f"/service/{node.name}"
        token = tenant(guarded, f"{node.name}-app", prefix=f"{top}/")
        ok(node, "PUT", f"{top}-secret", guarded.root, value="secret")
        events = stream(node, top, f"Authorization: Bearer {token}")
        ok(node, "PUT", f"{top}-secret", guarded.root, value="secret")
        ok(node, "PUT", f"{top}/a/b", token, value="v")
        expect(events, "set", f"{top}/a/b")
        queued = ok(node, "POST", top, token)["node"]["key"]
        assert keys_in(ok(node, "GET", top, token)["node"]) == [queued, f"{top}/a"]
        for path in ("/", "/service", f"{top}-secret", f"{top}/../{node.name}-secret"):
            for method, fields in (("GET", {}), ("GET", {"wait": True}), ("PUT", {}),
                                   ("POST", {}), ("DELETE", {"recursive": True}),
                                   ("PUT", {"prevValue": "guess"})):
                reply = refused(110, node, method, path, token, **fields)
                assert reply.status == 401
        ok(node, "DELETE", top, token, recursive=True)
        assert list(stored(node, top, token=guarded.root)) == [f"{top}-secret"]


def test_a_reader_of_everything_writes_only_its_own(guarded):
    token = tenant(guarded, "reader", prefix="/far/down/", grant_read=["/"])
    ok(guarded.member, "PUT", "/far/down/a", token, value="v")
    assert list(stored(guarded.member, "/far", token=token)) == ["/far/down/", "/far/down/a"]
    refused(110, guarded.member, "PUT", "/far/other", token)


def test_a_tenant_deletes_its_key_from_anothers_lease(guarded):
    token = tenant(guarded, "heir", prefix="/heir/")
    events = stream(guarded.member, "/heir", f"Authorization: Bearer {token}")
    ok(guarded.member, "PUT", "/heir/a", guarded.root, value="v", ttl=600)
    ok(guarded.member, "DELETE", "/heir/a", token, prevValue="v")
    expect(events, "set", "/heir/a")
    expect(events, "compareAndDelete", "/heir/a")


def test_a_jail_is_a_whole_tree(guarded):
    for node in guarded.nodes:
        token = tenant(guarded, f"{node.name}-cell", prefix=f"{node.name}/", jail=True)
        ok(node, "PUT", "/a/b", token, value="v")
        assert keys_in(ok(node, "GET", "/", token, recursive=True)["node"]) == ["/a", "/a/b"]
        assert node.get(f"{node.name}//a/b", token=guarded.root) == "v"


def test_quotas_apply_and_rewrites_do_not_use_them_up(guarded):
    token = tenant(guarded, "small", prefix="small", jail=True, max_keys=2, max_leases=2)
    for _ in range(4):
        ok(guarded.member, "PUT", "/a", token, ttl=600)
        reply = refused(300, guarded.member, "PUT", "/b", token, ttl=600)
        assert reply.status == 429
        assert "may hold 2 keys" in reply.json["cause"]
        wait_for(lambda: len(guarded.member.v3("lease/leases", token=token)["leases"]) == 1)
    ok(guarded.member, "DELETE", "/a", token)
    wait_for(lambda: not guarded.member.v3("lease/leases", token=token).get("leases"))
