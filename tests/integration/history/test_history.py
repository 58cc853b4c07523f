"""Who changed a key and when, and reading at a time."""

import json
from datetime import datetime, timedelta, timezone

from harness import b64, holdfast, wait_for
from harness.sockets import Raw


def history(tenant, rest, status=200):
    return tenant.ask(status, "GET", f"/v1/history/{tenant.home}{rest}").json


def brief(tenant, changes):
    return [(each["type"], each["key"].removeprefix(tenant.home), each["mod_revision"])
            for each in changes]


def all_pages(ask, query):
    page = ask(query)
    changes = page["changes"]
    while page["more"]:
        page = ask(f"{query}&cursor={page['cursor']}")
        changes += page["changes"]
    return changes


def test_each_change_has_its_time_and_caller(tenant):
    start = datetime.now(timezone.utc)
    first = tenant.put("app/a", "1")
    second = tenant.as_root("PUT", "/v1/kv/shop/app/a", b"\xff").json["revision"]
    tenant.as_root("PUT", "/v1/kv/shopping", "another's")
    leased = tenant.kv(200, "PUT", "app/b?ttl=2s", "2").json
    gone = tenant.kv(200, "DELETE", "app/a").json["revision"]
    wait_for(lambda: tenant.count("app/") == 0, "the lease to end")

    changes = history(tenant, "?prefix")["changes"]
    assert brief(tenant, changes) == [
        ("delete", "app/b", gone + 1), ("delete", "app/a", gone),
        ("put", "app/b", leased["revision"]), ("put", "app/a", second), ("put", "app/a", first)]
    token_id = tenant.ask(200, "GET", "/v1/tenants/shop/tokens").json["tokens"][0]["id"]
    own = {"kind": "token", "user": "shop", "token_id": token_id}
    assert [each["caller"] for each in changes] == [
        {"kind": "expiry"}, own, own, {"kind": "token", "user": "root"}, own]
    assert (changes[2]["lease"], changes[3]["value_base64"]) == (leased["lease"], "/w==")
    times = [datetime.fromisoformat(each["time"]) for each in reversed(changes)]
    assert [start, *times] == sorted([start, *times])
    assert times[-1] <= datetime.now(timezone.utc)

    assert brief(tenant, history(tenant, "app/a")["changes"]) == [
        ("delete", "app/a", gone), ("put", "app/a", second), ("put", "app/a", first)]
    assert "value" not in history(tenant, f"app/a?keys&to={first}")["changes"][0]
    assert json.loads(tenant.cli("history", "--prefix", f"{tenant.home}app/", "-o", "json"))[
        "changes"] == changes
    assert tenant.cli("history", f"{tenant.home}app/a", "--to", first).split("\t") == [
        str(first), changes[4]["time"], f"shop (token {token_id})", "put", f"{tenant.home}app/a",
        "1\n"]


def test_pages_list_every_change_once(tenant):
    for value in "12":
        lines = "".join(f'{{"key":"{n:04}","value":"{value}"}}\n' for n in range(2500))
        tenant.ask(200, "POST", f"/v1/load/{tenant.home}many/", lines)
        tenant.put("few/a", value)
    key = b64(f"{tenant.home}few/b")
    tenant.node.v3("kv/txn", {"success": [
        {"request_put": {"key": key}},
        {"request_txn": {"success": [{"request_put": {"key": b64(f"{tenant.home}few/c")}}]}}]},
        token=tenant.token)
    last = tenant.kv(200, "DELETE", "many/?prefix").json["revision"]

    many = all_pages(lambda query: history(tenant, query), "many/?prefix&limit=777")
    assert brief(tenant, many) == [
        (kind, f"many/{n:04}", revision) for kind, revision in (
            ("delete", last), ("put", last - 3), ("put", last - 5)) for n in range(2499, -1, -1)]
    few = all_pages(lambda query: history(tenant, query), "few/?prefix&limit=1")
    assert brief(tenant, few) == [("put", "few/c", last - 1), ("put", "few/b", last - 1),
                                  ("put", "few/a", last - 2), ("put", "few/a", last - 4)]
    assert len(tenant.cli("history", "--prefix", f"{tenant.home}many/", "--limit", 0,
                          "--from", last - 3).splitlines()) == 5000
    cursor = history(tenant, "many/?prefix")["cursor"]
    assert tenant.cli("history", "--prefix", f"{tenant.home}many/", f"--cursor={cursor}",
                      "--limit", 1).split("\t")[4] == f"{tenant.home}many/2399"
    for wrong in (cursor, "AAAA", "!"):
        assert "cursor" in history(tenant, f"few/?prefix&cursor={wrong}", 400)["detail"]

    tenant.compact()
    history(tenant, f"many/?prefix&cursor={cursor}", 410)
    page = history(tenant, "many/?prefix")
    assert (page["changes"], page["compact_revision"]) == ([], page["revision"])


def test_large_values_come_in_short_pages(tenant):
    for value in "abc":
        tenant.put("big", value * 1_200_000)
    assert len(history(tenant, "big")["changes"]) == 1
    changes = all_pages(lambda query: history(tenant, query), "big?limit=9")
    assert [each["value"] for each in changes] == [value * 1_200_000 for value in "cba"]


def test_reads_and_watches_take_a_time(tenant):
    revisions = [tenant.put("app/k", value) for value in "abc"]
    a, b, c = (each["time"] for each in reversed(history(tenant, "app/k")["changes"]))
    just_before_b = datetime.fromisoformat(b) - timedelta(microseconds=1)
    elsewhere = just_before_b.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat()
    for moment, value in ((a, "a"), (b, "b"), (elsewhere, "a"), (c, "c"), ("0s", "c")):
        assert tenant.kv(200, "GET", f"app/k?raw&revision={moment}").text == value
        assert tenant.cli("get", f"{tenant.home}app/k", "--revision", moment) == value
    assert tenant.cli("get", f"{tenant.home}app/k", "--rev", elsewhere.replace("T", " ")) == "a"
    tenant.kv(404, "GET", "app/k?revision=1h")
    assert tenant.kv(200, "GET", f"app/?prefix&revision={b}").json["revision"] == revisions[1]
    assert [each["value"] for each in history(tenant, f"app/k?from={b}&to={c}")["changes"]] == [
        "c", "b"]
    for moment, value in ((b, "b"), (elsewhere, "b"), ("1h", "a")):
        watch = tenant.ask(200, "GET", f"/v1/watch/{tenant.home}app/?prefix&once&from={moment}")
        assert watch.json["value"] == value
        assert tenant.cli("watch", f"{tenant.home}app/k", "--once", "--from", moment).endswith(
            f"\t{value}\n")
    for moment, status, code in ((b, 200, 0), (c, 304, 4)):
        tenant.kv(status, "GET", f"app/?prefix&after={moment}&wait=0")
        tenant.cli("ls", f"{tenant.home}app/", "--after", moment, "--wait", "1s" if code else "1m",
                   code=code)

    for wrong in ("2026-01-31T14:05:00", "2026-01-31", "yesterday", "-5m", "0"):
        assert "with its zone" in tenant.kv(400, "GET", f"app/k?revision={wrong}").json["detail"]
    tenant.cli("get", f"{tenant.home}app/k", "--revision", "2026-01-31 14:05", code=2)
    assert "future" in tenant.kv(400, "GET", "app/k?revision=2999-01-01T00:00Z").json["detail"]
    tenant.compact()
    tenant.kv(410, "GET", f"app/k?revision={b}")
    tenant.ask(410, "GET", f"/v1/watch/{tenant.home}app/k?from={b}")
    assert tenant.kv(200, "GET", "app/k?raw&revision=0s").text == "c"
    assert tenant.kv(200, "GET", f"app/k?raw&after={b}").text == "c"
    assert tenant.cli("get", f"{tenant.home}app/k", "--after", b) == "c"
    assert len(history(tenant, "?prefix&from=1h")["changes"]) == 1


def test_a_tenant_learns_nothing_of_other_keys(tenant):
    tenant.as_root("PUT", "/v1/kv/other/secret", "hidden")
    revision = tenant.put("k")
    jailed = not tenant.home
    for method, path in (("GET", "history/other/secret"), ("GET", "history/?prefix"),
                         ("GET", "export/other/"), ("GET", "export/"),
                         ("POST", "revert/other/?prefix&to=1&dry_run"),
                         ("POST", "revert/other/?prefix&to=1"),
                         ("POST", "revert/?prefix&all&to=1")):
        text = tenant.ask(200 if jailed else 403, method, f"/v1/{path}").text
        assert "hidden" not in text and '"other/secret"' not in text and "shop/" not in text
    tenant.ask(200 if jailed else 403, "POST", "/v1/load/other/", '{"key":"secret","value":"x"}')
    assert tenant.as_root("GET", "/v1/kv/other/secret").json["mod_revision"] == revision - 1


def test_every_member_has_the_same_history_after_restarts_and_snapshots(make_cluster):
    cluster = make_cluster(3)
    for member in cluster.members:
        member.put(f"k/{member.name}", "v")
    first = cluster.members[0]
    expected = first.http("GET", "/v1/history/k/?prefix").json["changes"]
    assert [each["caller"] for each in expected] == [
        {"kind": "anonymous", "address": "127.0.0.1"}] * 3
    follower = cluster.others(cluster.leader())[0]
    follower.cli("member", "resync", follower.name)

    def history_of(member):
        return member.http("GET", "/v1/history/k/?prefix").json.get("changes")

    wait_for(lambda: "snapshot" in follower.log() and history_of(follower) == expected)
    cluster.kill()
    cluster.start()
    assert [history_of(member) for member in cluster.members] == [expected] * 3
    wait_for(lambda: first.cli("verify", check=False).returncode == 0)

    backup = cluster.folder / "backup"
    first.cli("snapshot", "save", backup)
    assert expected[0]["caller"]["address"].encode() in backup.read_bytes()
    restored = make_cluster(1, start=False).members[0]
    holdfast("snapshot", "restore", backup, "--data-dir", restored.data_dir)
    restored.start().wait_ready().put("k/new", "v")
    assert [each["key"] for each in history_of(restored)] == ["k/new"]


def test_revisions_from_before_level_5_have_no_time_but_can_be_reverted_to(make_cluster):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    member.start("--max-feature-level=4").wait_ready()
    old = member.put("k", "old")
    assert member.http("GET", "/v1/history/k").json["changes"] == [
        {"type": "put", "key": "k", "value": "old", "mod_revision": old, "create_revision": old,
         "version": 1}]
    for method, path, body in (("POST", "revert/k?to=1", None), ("GET", "kv/k?revision=1s", None),
                               ("POST", "load/a", '{"key":"","value":""}')):
        refusal = member.http(method, f"/v1/{path}", body)
        assert refusal.status == 409 and "feature level 5" in refusal.text
    assert member.http("GET", "/v1/export/k").json == {"key": "", "value": "old"}

    member.restart().wait_ready()
    wait_for(lambda: member.http("POST", "/v1/revert/k?to=1&dry_run").status == 200)
    watch = Raw.get(member, f"/v1/watch/k?from={old + 1}")
    member.put("k", "new")
    assert ["time" in each for each in member.http("GET", "/v1/history/k").json["changes"]] == [
        True, False]
    assert member.http("GET", "/v1/kv/k?revision=1h").status == 410
    assert member.http("POST", f"/v1/revert/k?to={old}").json["updated"] == 1
    assert [watch.line()["value"] for _ in range(2)] == ["new", "old"]
