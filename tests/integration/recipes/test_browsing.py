"""Listing one level at a time."""

import base64
import json
import random
from urllib.parse import quote

from harness import b64, wait_for


def some_keys(count):
    draw = random.Random(1)
    return {bytes(draw.choices(b"ab//:\xff\x00", k=draw.randint(1, 6))) for _ in range(count)}


def store(node, keys, **options):
    keys = sorted(keys)
    for first in range(0, len(keys), 128):
        node.v3("kv/txn", {"success": [{"request_put": {"key": b64(key), "value": b64("v")}}
                                       for key in keys[first:first + 128]]}, **options)


def level_of(keys, prefix, separator):
    """Each name, with whether it is a folder."""
    parts = (key[len(prefix):].partition(separator) for key in keys if key.startswith(prefix))
    return sorted({(prefix + name + found, bool(found)) for name, found, _ in parts})


def names_in(page):
    return [(kv["key"].encode() if "key" in kv else base64.b64decode(kv["key_base64"]),
             kv.get("folder", False)) for kv in page["kvs"]]


def browse(node, prefix, separator, query, **options):
    names, cursor = [], ""
    while True:
        path = f"/v1/kv/{quote(prefix)}?separator={quote(separator)}{query}{cursor}"
        reply = node.http("GET", path, **options)
        assert reply.status == 200, reply.text
        names += names_in(reply.json)
        if not reply.json["more"]:
            return names
        cursor = f"&cursor={reply.json['cursor']}"


def compare_levels(node, keys, home=b"", **options):
    for prefix in (b"", b"a", b"a/", b"/", b"\xff", b"none"):
        for separator in (b"/", b"\xff", b"/:"):
            for query in ("", "&limit=23&keys&stale"):
                assert browse(node, home + prefix, separator, query, **options) == level_of(
                    keys, home + prefix, separator), (prefix, separator, query)


def test_every_level_is_what_the_keys_imply(tenant):
    home = tenant.home.encode()
    keys = {home + key for key in some_keys(600)}
    tenant.member.put("shoq", "a neighbour's", token=tenant.root)
    store(tenant.node, keys, token=tenant.token)
    tenant.kv(200, "DELETE", "b/?prefix")
    keys = {key for key in keys if not key.startswith(home + b"b/")}
    compare_levels(tenant.node, keys, home, token=tenant.token)
    listed = json.loads(tenant.cli("ls", tenant.home, "--separator", "/", "-o", "json"))
    assert names_in(listed) == level_of(keys, home, b"/")
    assert tenant.count("") == int(tenant.cli("ls", tenant.home, "--count")) == len(keys)
    if tenant.home:
        tenant.ask(403, "GET", "/v1/kv/?separator=/")


def test_a_proxy_browses_its_cache_even_with_no_cluster(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    keys = {b"c/" + key for key in some_keys(600)}
    keys |= {b"c/%d/%d" % (n % 3, n) for n in range(3000)}  # Each spans blocks of the cache.
    keys |= {b"c/many%d/k" % n for n in range(1100)}  # More than a page of the command line.
    store(member, keys)
    proxy = cluster.proxy("--cache-prefix", "c/")
    wait_for(lambda: browse(proxy, b"c/", b"/", "") and
             proxy.metric("holdfast_proxy_cache_hits_total"))
    listed = json.loads(proxy.cli("ls", "c/", "--separator", "/", "-o", "json").stdout)
    assert names_in(listed) == level_of(keys, b"c/", b"/")
    member.kill()
    for query in ("&stale", "&stale&limit=5000"):
        for prefix, separator in ((b"c/", b"/"), (b"c/1", b"/"), (b"c/", b"\xff")):
            assert browse(proxy, prefix, separator, query) == level_of(keys, prefix, separator)


def test_pages_are_of_one_revision_and_only_keys_have_values(tenant):
    for key in ("d/a", "d/b/1", "d/b/2", "d/c"):
        tenant.put(key, key)
    first = tenant.kv(200, "GET", "d/?separator=/&limit=2").json
    assert first["kvs"][0]["value"] == "d/a" and "count" not in first
    assert first["kvs"][1] == {"key": f"{tenant.home}d/b/", "folder": True}
    tenant.kv(200, "DELETE", "d/c")
    tenant.put("d/e/1")
    rest = tenant.kv(200, "GET", f"d/?separator=/&cursor={first['cursor']}").json
    assert [kv["value"] for kv in rest["kvs"]] == ["d/c"] and not rest["more"]
    for query in ("separator=", "separator=/&count", "count&limit=1", "separator=/&raw"):
        tenant.kv(400, "GET", f"d/?{query}")
    tenant.kv(400, "GET", f"e/?separator=/&cursor={first['cursor']}")
