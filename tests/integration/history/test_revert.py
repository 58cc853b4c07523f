"""Putting keys back as they were."""

import json
import threading

import pytest

from harness import holdfast, wait_for
from harness.sockets import Raw
from harness.tenants import Operator


def revert(tenant, rest, status=200):
    return tenant.ask(status, "POST", f"/v1/revert/{tenant.home}{rest}").json


def values(tenant, prefix):
    return {each["key"].removeprefix(tenant.home): each["value"]
            for each in tenant.kv(200, "GET", f"{prefix}?prefix").json["kvs"]}


def counts(answer):
    return [answer[name] for name in ("created", "updated", "deleted", "skipped")]


def lines(count, value):
    return "".join(f'{{"key":"{n:05}","value":"{value}"}}\n' for n in range(count))


def test_a_dry_run_shows_what_the_revert_then_does_as_one_revision(tenant):
    for key in ("app/back", "app/changed", "app/deleted", "app/same"):
        then = tenant.put(key, "old")
    before = values(tenant, "app/")
    for key, value in (("app/back", "other"), ("app/back", "old"), ("app/changed", "new"),
                       ("app/new", "new"), ("apple", "new")):
        tenant.put(key, value)
    now = tenant.kv(200, "DELETE", "app/deleted").json["revision"]

    plan = revert(tenant, f"app/?prefix&to={then}&dry_run")
    home = tenant.home
    assert plan == {
        "revision": now, "to": then, "created": 1, "updated": 1, "deleted": 1, "skipped": 0,
        "dry_run": True, "more": False, "changes": [
            {"type": "update", "key": f"{home}app/changed", "value": "old", "prev_value": "new"},
            {"type": "create", "key": f"{home}app/deleted", "value": "old"},
            {"type": "delete", "key": f"{home}app/new", "prev_value": "new"}]}
    command = ("revert", "--prefix", f"{home}app/", "--to", then)
    assert json.loads(tenant.cli(*command, "--dry-run", "-o", "json")) == plan
    assert tenant.cli(*command, "--dry-run").startswith(f"update\t{home}app/changed\tnew\told\n")
    page = revert(tenant, f"app/?prefix&to={then}&dry_run&limit=2")
    tenant.put("apple", "outside the range")
    rest = revert(tenant, f"app/?prefix&dry_run&cursor={page['cursor']}")
    assert (page["changes"] + rest["changes"], rest["more"]) == (plan["changes"], False)

    done = revert(tenant, f"app/?prefix&to={then}&if_revision={now}")
    assert (done["revision"], counts(done)) == (now + 2, [1, 1, 1, 0])
    assert values(tenant, "app/") == before
    watch = tenant.ask(200, "GET", f"/v1/watch/{home}app/?prefix&once&from={now + 1}")
    assert [(each["type"], each["mod_revision"]) for each in map(json.loads, watch.text.split())
            ] == [("put", now + 2), ("put", now + 2), ("delete", now + 2)]
    assert tenant.cli(*command) == f"0 created, 0 updated, 0 deleted; now at revision {now + 2}\n"
    time = tenant.ask(200, "GET", f"/v1/history/{home}app/new").json["changes"][1]["time"]
    tenant.cli("revert", f"{home}app/new", "--to", time)
    assert values(tenant, "app/") == {**before, "app/new": "new"}


def test_it_fails_cleanly(tenant):
    for key in "abc":
        then = tenant.put(f"app/{key}")
    tenant.kv(200, "DELETE", "app/?prefix")
    plan = revert(tenant, f"app/?prefix&to={then}&dry_run")
    tenant.put("app/late")
    tenant.kv(200, "DELETE", "app/late")
    revision = tenant.put("other")
    assert f'"{tenant.home}app/late" changed' in revert(
        tenant, f"app/?prefix&to={then}&if_revision={plan['revision']}", 412)["detail"]
    command = ("revert", "--prefix", f"{tenant.home}app/", "--to", then)
    tenant.cli(*command, "--if-revision", plan["revision"], code=4)

    tenant.limit(max_keys=3)
    for dry_run in ("", "&dry_run"):
        assert "would make it 4" in revert(tenant, f"app/?prefix&to={then}{dry_run}", 429)["detail"]
    tenant.cli(*command, code=7)
    for query in ("app/?prefix", f"app/?prefix&to={revision + 1}", "app/?prefix&to=1&limit=1"):
        revert(tenant, query, 400)
    tenant.ask(400, "POST", "/v1/revert/?prefix&to=1")
    tenant.cli("revert", "--prefix", "", "--to", 1, code=2)
    tenant.cli("revert", f"{tenant.home}app/a", code=2)
    for forgetful in ("history", "revert"):
        assert "add --prefix" in holdfast(forgetful, f"{tenant.home}app/", "--to", then,
                                          env=tenant.env).stderr
    assert tenant.kv(200, "GET", "?prefix").json["revision"] == revision

    tenant.compact()
    assert "begins at revision" in revert(tenant, f"app/?prefix&to={then}", 410)["detail"]
    assert values(tenant, "app/") == {}


def test_a_key_returns_to_its_lease_unless_that_has_ended(tenant):
    living, ended = tenant.grant(), tenant.grant()
    for key, lease in (("kept", living), ("lost", ended), ("taken", ended)):
        then = tenant.kv(200, "PUT", f"app/{key}?lease={lease}", "old").json["revision"]
    tenant.kv(200, "DELETE", "app/kept")
    tenant.ask(200, "DELETE", f"/v1/leases/{ended}")
    tenant.put("app/taken", "new")
    plan = revert(tenant, f"app/?prefix&to={then}&dry_run")
    assert [(each["type"], each["lease"]) for each in plan["changes"]] == [
        ("create", living), ("skip", ended), ("skip", ended)]
    assert "2 skipped as their lease has ended" in tenant.cli(
        "revert", "--prefix", f"{tenant.home}app/", "--to", then)
    assert values(tenant, "app/") == {"app/kept": "old", "app/taken": "new"}
    tenant.ask(200, "DELETE", f"/v1/leases/{living}")
    assert values(tenant, "app/") == {"app/taken": "new"}


def test_one_that_does_not_fit_the_store_raises_no_alarm_and_drops_no_history(make_cluster):
    member = make_cluster(1, flags=["--quota-backend-bytes=4000000"]).members[0]
    for key in "ab":
        then = member.put(f"app/{key}", "v" * 1_400_000)
    member.http("DELETE", "/v1/kv/app/?prefix")
    refusal = member.http("POST", f"/v1/revert/app/?prefix&to={then}")
    assert refusal.status == 429 and "quota" in refusal.text
    assert member.http("GET", "/v1/alarms").json == {"alarms": []}
    assert member.http("POST", f"/v1/revert/app/a?to={then}").json["created"] == 1


def test_a_read_only_token_and_a_user_who_cannot_read_may_not(make_cluster):
    operator = Operator(make_cluster(1))
    operator.out("tenant", "add", "shop", "--prefix", "shop/")
    token = operator.out("token", "create", "shop", "--read-only")
    operator.http("PUT", "/v1/kv/shop/k", "v")
    assert len(operator.http("GET", "/v1/history/shop/k", token=token)["changes"]) == 1
    operator.http("POST", "/v1/revert/shop/k?to=1", token=token, status=403)
    operator.http("POST", "/v1/load/shop/", lines(1, ""), token=token, status=403)


@pytest.mark.long
def test_readers_caches_and_watchers_see_a_large_one_whole_while_its_keys_are_written(make_cluster):
    count, cluster = 20_000, make_cluster(3)
    leader = cluster.leader()
    follower = cluster.others(leader)[0]
    proxy = cluster.proxy("--cache-prefix", "app/", upstream=[follower])
    then = proxy.http("POST", "/v1/load/app/", lines(count, "old")).json["revision"]
    now = proxy.http("POST", "/v1/load/app/", lines(count + 5000, "new")).json["revision"]
    wait_for(lambda: proxy.get("app/00000") and proxy.metric("holdfast_proxy_cache_hits_total"))
    watches = [Raw.get(node, f"/v1/watch/app/0?prefix&from={now + 1}") for node in (leader, proxy)]
    seen, done = [], threading.Event()

    def read(node):
        while not done.is_set():
            seen.append((node.get("app/00000"), node.get(f"app/{count - 1}")))
            seen.append(node.http("GET", "/v1/kv/app/2?count").json["count"])
            node.put("app/busy", "v")

    readers = [threading.Thread(target=read, args=[node]) for node in (leader, follower, proxy)]
    for reader in readers:
        reader.start()
    try:
        wait_for(lambda: len(seen) > 6)
        answer = proxy.http("POST", f"/v1/revert/app/?prefix&to={then}").json
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert counts(answer) == [0, count, 5001, 0]
    assert set(seen) <= {("new", "new"), ("new", "old"), ("old", "old"), 5000, 0}
    for node in (leader, follower, proxy):
        assert node.http("GET", "/v1/export/app/1").text == lines(count, "old").replace(
            '"key":"1', '"key":"').split("\n", 10_000)[-1]
    for watch in watches:
        events = [watch.line() for _ in range(10_000)]
        assert [(each["key"], each["value"], each["mod_revision"]) for each in events] == [
            (f"app/{n:05}", "old", answer["revision"]) for n in range(10_000)]
    wait_for(lambda: leader.cli("verify", check=False).returncode == 0)
