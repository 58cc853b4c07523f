"""No tenant can hurt another, and history goes only when the retention or a write needs it to."""
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from harness import ApiError, b64, wait_for

MIB = 1 << 20


def add_tenant(member, root, name, *flags, prefix=None):
    return member.cli("--token", root, "tenant", "add", name, "--prefix", prefix or name + "/",
                      *flags).stdout.strip()


def turn_auth_on(member):
    return member.cli("auth", "init").stdout.strip()


def watch_until_own_key(node, token, revision):
    """What a watch of shop/ from `revision` shows, until shop/own or a refusal as compacted."""
    with closing(node.connect()) as connection:
        connection.request("GET", f"/v1/watch/shop/?prefix&prev&from={revision}",
                           headers={"Authorization": f"Bearer {token}"})
        shown = ""
        for line in connection.getresponse():
            shown += line.decode()
            if "shop/own" in shown:
                break
        assert "shop/own" in shown or "compacted" in shown
        return shown


def test_a_transaction_of_thousands_of_range_compares_is_cheap_or_refused(make_cluster):
    member = make_cluster(3).members[0]
    shop = add_tenant(member, turn_auth_on(member), "shop", "--max-bytes=16MiB")
    for number in range(10):
        member.put(f"shop/big{number}", "x" * MIB, token=shop)

    def transact(**compare):
        compare.update(key=b64("shop/big"), range_end=b64("shop/bih"), result="GREATER")
        nested = [{"request_txn": {"compare": [compare] * 64}}] * 63
        put = {"request_put": {"key": b64("shop/done")}}
        return member.v3("kv/txn", {"success": [*nested, put]}, token=shop)

    assert transact(target="VERSION", version=0)["succeeded"]
    with pytest.raises(ApiError, match="too many operations"):
        transact(target="VALUE", value="")


@pytest.mark.parametrize("as_tenant", [False, True])
def test_puts_that_keep_their_values_stay_within_the_quota(make_cluster, as_tenant):
    member = make_cluster(1, ["--quota-backend-bytes=8MiB"]).members[0]
    token = turn_auth_on(member)
    if as_tenant:
        token = add_tenant(member, token, "shop", "--max-bytes=4MiB")
    keys = [f"shop/big{number}" for number in range(12)]
    for key in keys:
        member.put(key, "x" * (MIB // 4), token=token)
    puts = [{"request_put": {"key": b64(key), "ignore_value": True}} for key in keys]

    def size_after_a_transaction(_):
        assert member.v3("kv/txn", {"success": puts}, token=token)["succeeded"]
        return int(member.v3("maintenance/status", {}, token=token)["dbSize"])

    with ThreadPoolExecutor(9) as pool:
        assert max(pool.map(size_after_a_transaction, range(9))) <= 10 * MIB


def test_a_tenant_that_fills_the_store_stops_nobody_else(make_cluster):
    member = make_cluster(1, ["--quota-backend-bytes=2MiB"]).members[0]
    root = turn_auth_on(member)
    greedy, modest = (add_tenant(member, root, name, "--max-bytes=4MiB") for name in "ab")
    with pytest.raises(ApiError, match="tenant quota exceeded"):
        for number in range(50):
            member.put(f"a/{number}", "x" * 50_000, token=greedy)
    for token in (modest, root):
        member.put("b/k", "x" * 50_000, token=token)
        lease = member.v3("lease/grant", {"TTL": 60}, token=token)["ID"]
        member.v3("lock/lock", {"name": b64(f"b/lock{lease}"), "lease": lease}, token=token)


@pytest.mark.parametrize("through_proxy", [False, True])
def test_the_next_tenant_learns_no_name_of_a_purged_key(make_cluster, through_proxy):
    cluster = make_cluster(1)
    member = cluster.members[0]
    node = cluster.proxy() if through_proxy else member
    root = turn_auth_on(member)
    first = add_tenant(member, root, "first", prefix="shop/")
    keys = {"key": b64("shop/"), "range_end": b64("shop0")}
    for name in ("shop/private-1", "shop/private-2"):
        node.put(name, "v", token=first)
        node.v3("kv/range", keys, token=root)
    member.cli("--token", root, "tenant", "remove", "first", "--purge")
    second = add_tenant(member, root, "second", prefix="shop/")
    node.put("shop/own", "v", token=second)
    newest = int(node.v3("kv/range", keys, token=second)["header"]["revision"])
    for revision in range(1, newest + 1):
        read = node.cli("--token", second, "get", "shop/", "--prefix", f"--revision={revision}",
                        check=False)
        assert "private" not in read.stdout
        assert "private" not in watch_until_own_key(node, second, revision)


def test_history_makes_room_for_writes_and_an_event_says_so(make_cluster):
    cluster = make_cluster(3, ["--quota-backend-bytes=2MiB"])
    for number in range(30):
        cluster.members[number % 3].put("k", "x" * 200_000)
    wait_for(lambda: "to make room" in cluster.members[0].cli("events").stdout, "the event")
    assert "nearly-full" not in cluster.members[0].http("GET", "/v1/status").text


def test_an_alarm_from_history_ends_when_the_member_may_compact(make_cluster):
    member = make_cluster(1, ["--quota-backend-bytes=1MiB"]).members[0]
    member.restart("--compact-when-full=false").wait_ready()
    with pytest.raises(ApiError, match="database space exceeded"):
        for _ in range(20):
            member.put("k", "x" * 100_000)
    assert member.v3("maintenance/alarm", {"action": "GET"})["alarms"]
    member.restart().wait_listening()
    wait_for(lambda: "alarms" not in member.v3("maintenance/alarm", {"action": "GET"}), "no alarm")
    member.put("k", "x" * 100_000)


def test_a_prefix_deleted_by_mistake_can_be_read_back(make_cluster):
    member = make_cluster(1, ["--auto-compaction-retention=1h"]).members[0]
    token = add_tenant(member, turn_auth_on(member), "inv", "--max-bytes=4MiB")
    keys = {"key": b64("inv/"), "range_end": b64("inv0")}
    revisions = []
    for _ in range(4):
        for number in range(3):
            member.put(f"inv/{number}", "x" * MIB, token=token)
        revisions.append(int(member.v3("kv/deleterange", keys, token=token)["header"]["revision"]))
    for revision in revisions:
        past = {**keys, "revision": revision - 1, "count_only": True}
        assert member.v3("kv/range", past, token=token)["count"] == "3"
