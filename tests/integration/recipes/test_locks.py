"""Locks that are only tried, that are held for a least time, or whose name has other keys."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import b64, wait_for


def test_other_keys_under_the_name_hold_nothing(tenant, tmp_path):
    name = f"{tenant.home}app"
    for key in ("app/0", "app/1", "app/db?ttl=10m", "app/hosts/a?ttl=10m"):
        tenant.put(key)
    tenant.lock(200, "POST", "app/inner?ttl=10m")
    others = tenant.count("app/")
    tenant.lock(404, "GET", "app")
    for wait in ((), ("--wait", "0s")):
        assert tenant.cli("lock", name, *wait, "--", "echo", "ran") == "ran\n"

    held = tenant.lock(200, "POST", "app?wait=0&ttl=10m", "note").json
    assert tenant.lock(200, "GET", "app").json == {**held, "value": "note"}
    tenant.cli("lock", name, "--wait", "0s", "--", "true", code=4)
    for terms in ("wait=0", f"wait=0&lease={tenant.grant()}", f"wait=50ms&lease={tenant.grant()}"):
        tenant.lock(409, "POST", f"app?{terms}")
    assert tenant.lock(200, "POST", f"app?wait=0&lease={held['lease']}").json == held
    assert tenant.count("app/") == others + 1

    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(tenant.lock, 200, "POST", "app?ttl=10m")
        wait_for(lambda: tenant.count("app/") == others + 2)
        third = tenant.spawn(tmp_path, harness.PROGRAM, "lock", name, "--", "true")
        wait_for(lambda: tenant.count("app/") == others + 3)
        tenant.kv(200, "DELETE", "app/0")
        assert not second.done()
        tenant.lock(200, "DELETE", f"app?lease={held['lease']}")
        lease = second.result().json["lease"]
    assert third.running()
    tenant.lock(200, "DELETE", f"app?lease={lease}")
    assert third.wait() == 0


def test_etcds_clients_are_excluded_and_its_api_is_unchanged(make_cluster):
    cluster = make_cluster(1)
    node = cluster.proxy()

    def queued():
        return node.http("GET", "/v1/kv/app/?count").json["count"]

    def etcdctl(name):
        return cluster.spawn(name, "etcdctl", f"--endpoints={node.url}", "lock", "app")

    first = etcdctl("first")
    first.wait_for_log("app/")
    node.put("app/config", "v")
    assert node.cli("lock", "app", "--wait", "0s", "--", "true", check=False).returncode == 4
    assert node.http("POST", "/v1/locks/app?wait=0").status == 409
    assert node.http("GET", "/v1/locks/app").json["key"] in first.log()
    first.stop()
    wait_for(lambda: queued() == 1)
    assert node.v3("election/leader", {"name": b64("app")})["kv"]["key"] == b64("app/config")

    node.cli("lock", "app", "--wait", "0s", "--hold", "10m", "--", "true")
    node.http("DELETE", "/v1/kv/app/config")
    second = etcdctl("second")
    wait_for(lambda: queued() == 2)
    holder = node.http("GET", "/v1/locks/app").json
    assert "app/" not in second.log()
    node.cli("lease", "revoke", holder["lease"])
    second.wait_for_log("app/")


def test_a_held_lock_keeps_its_place_and_then_ends_by_itself(tenant, tmp_path):
    name = f"{tenant.home}job"
    first = tenant.spawn(tmp_path, harness.PROGRAM, "lock", name, "--hold", "10m", "--", "sh", "-c",
                         "echo began; until [ -e end ]; do sleep 0.01; done; exit 9")
    first.wait_for_log("began")
    before = tenant.lock(200, "GET", "job").json
    waiter = tenant.spawn(tmp_path, harness.PROGRAM, "lock", name, "--hold", "2s", "--", "true")
    wait_for(lambda: tenant.count("job/") == 2)
    (tmp_path / "end").touch()
    assert first.wait() == 9
    after = tenant.lock(200, "GET", "job").json
    assert after["fencing_token"] == before["fencing_token"] and waiter.running()
    assert 500 < tenant.ask(200, "GET", f"/v1/leases/{after['lease']}").json["ttl"] <= 600
    tenant.lock(404, "DELETE", f"job?lease={tenant.grant('2s')}")
    assert tenant.lock(200, "DELETE", f"job?lease={after['lease']}").json["deleted"] == 1
    assert waiter.wait() == 0
    wait_for(lambda: tenant.leases() == {after["lease"]})
    tenant.lock(404, "GET", "job")


def test_with_no_second_lease_the_holder_stays(tenant, tmp_path):
    tenant.limit(max_leases=1)
    holder = tenant.spawn(tmp_path, harness.PROGRAM, "lock", f"{tenant.home}job", "--hold", "10m",
                          "--", "true")
    holder.wait_for_log("staying to hold the lock")
    tenant.lock(200, "GET", "job")
    assert holder.stop() == 0
    tenant.lock(404, "GET", "job")


def test_no_two_kinds_of_caller_ever_hold_it_together(make_cluster, tmp_path):
    cluster = make_cluster(1)
    member, proxy = cluster.members[0], cluster.proxy()
    inside = tmp_path / "inside"
    job = ("--", "sh", "-c", 'mkdir "$0" && rmdir "$0" && echo alone', str(inside))

    def with_etcdctl(node):
        command = ("etcdctl", f"--endpoints={node.url}", "lock", "app", *job)
        assert subprocess.run(command, capture_output=True, text=True).stdout == "alone\n"

    def with_holdfast(node, *flags):
        result = node.cli("lock", "app", *flags, *job, check=False)
        assert result.stdout == "alone\n" or (flags and result.returncode == 4), result.stderr

    def with_http(node, query=""):
        lease = node.http("POST", "/v1/leases?ttl=10m").json["lease"]
        reply = node.http("POST", f"/v1/locks/app?lease={lease}{query}")
        assert reply.status in (200, 409), reply.text
        if reply.status == 200:
            inside.mkdir()
            # etcd's clients wait for this key too, so it must go with the lease.
            node.http("PUT", f"/v1/kv/app/0?lease={lease}")
            assert node.http("GET", "/v1/locks/app").json["lease"] == lease
            inside.rmdir()
        node.http("DELETE", f"/v1/leases/{lease}")

    callers = [(with_etcdctl,), (with_holdfast,), (with_holdfast, "--wait", "0s"), (with_http,),
               (with_http, "&wait=0"), (with_http, "&wait=20ms")]
    with ThreadPoolExecutor(6) as pool:
        for each in [pool.submit(take, node, *terms) for node in (member, proxy) * 5
                     for take, *terms in callers]:
            each.result()
    assert member.http("GET", "/v1/kv/app/?count").json["count"] == 0
