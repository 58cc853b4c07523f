"""A PUT with `renew`, which can be repeated for ever."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for


def register(tenant, value="v", ttl="10m", status=200, key="s", **headers):
    return tenant.kv(status, "PUT", f"{key}?ttl={ttl}&renew", value, **headers).json


def lease_of(tenant, lease):
    return tenant.ask(200, "GET", f"/v1/leases/{lease}").json


def test_only_a_new_value_or_ttl_is_written(tenant):
    tenant.limit(max_leases=2)
    first = register(tenant)
    wait_for(lambda: lease_of(tenant, first["lease"])["remaining"] < 599)
    aged = lease_of(tenant, first["lease"])["remaining"]
    wait_for(lambda: register(tenant) == first and
             lease_of(tenant, first["lease"])["remaining"] > aged)
    printed = tenant.cli("put", f"{tenant.home}s", "v", "--ttl", "10m", "--renew", "-o", "json")
    assert json.loads(printed) == {"revision": first["revision"], "lease": first["lease"]}
    for n in range(1, 5):
        changed = register(tenant, f"v{n}")
        assert (changed["lease"], changed["revision"]) == (first["lease"], first["revision"] + n)
    for ttl in range(601, 605):
        lease = register(tenant, ttl=ttl)["lease"]
        assert tenant.leases() == {lease} and lease_of(tenant, lease)["ttl"] == ttl
    tenant.ask(200, "DELETE", f"/v1/leases/{lease}")
    assert register(tenant)["lease"] == tenant.kv(200, "GET", "s").json["lease"] != lease


def test_callers_that_race_share_one_lease(tenant):
    with ThreadPoolExecutor(8) as pool:
        for key in "abc":
            answers = list(pool.map(lambda _: register(tenant, key=key), range(16)))
            assert all(answer == answers[0] for answer in answers)
        assert len(tenant.leases()) == 3
        list(pool.map(lambda n: register(tenant, str(n % 3), 600 + n % 2, key="a"), range(64)))
    assert tenant.leases() == {tenant.kv(200, "GET", key).json["lease"] for key in "abc"}


def test_a_lease_that_others_may_use_is_left_alone(tenant):
    session = tenant.grant()
    tenant.put(f"s?lease={session}")
    own = register(tenant)["lease"]
    tenant.put(f"rider?lease={own}")
    moved = register(tenant)["lease"]
    assert tenant.leases() == {session, own, moved} and len(tenant.leases()) == 3
    assert lease_of(tenant, own)["keys"] == [{"key": f"{tenant.home}rider"}]
    roots = tenant.as_root("PUT", "/v1/kv/shop/r?ttl=10m&renew", "v").json["lease"]
    assert register(tenant, key="r")["lease"] != roots


def test_conditions_and_refusals(tenant):
    register(tenant, status=412, If_Match="*")
    first = register(tenant, If_None_Match="*")
    assert register(tenant, status=412, If_None_Match="*")["mod_revision"] == first["revision"]
    assert register(tenant, If_Match=str(first["revision"])) == first
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(lambda n: tenant.node.http(
            "PUT", f"/v1/kv/{tenant.home}s?ttl=10m&renew", str(n),
            {"If-Match": str(first["revision"])}, tenant.token).status, range(4))
        assert sorted(statuses) == [200, 412, 412, 412]
    tenant.cli("put", f"{tenant.home}s", "v", "--ttl", "10m", "--renew", "--if-absent", code=4)
    tenant.cli("put", f"{tenant.home}s", "v", "--renew", code=2)
    tenant.kv(400, "PUT", "s?renew", "v")
    tenant.limit(max_keys=1)
    assert "keys" in register(tenant, key="other", status=429)["detail"]
    assert tenant.leases() == {first["lease"]}


def test_without_renew_each_put_has_its_own_lease(tenant):
    tenant.limit(max_leases=2)
    assert len({tenant.kv(200, "PUT", "s?ttl=10m", "v").json["lease"] for _ in range(2)}) == 2
    assert "&renew" in tenant.kv(429, "PUT", "s?ttl=10m", "v").json["detail"]


def test_a_caller_that_may_only_read_cannot_renew(tenant):
    register(tenant)
    token = tenant.as_root("POST", "/v1/tenants/shop/tokens?read_only").json["token"]
    path = f"/v1/kv/{tenant.home}s?ttl=10m&renew"
    assert tenant.node.http("PUT", path, "v", token=token).status == 403
    reader = tenant.as_root("PUT", "/v1/tenants/reader", json.dumps(
        {"prefix": "reader/", "grant_read": ["shop/"]})).json["token"]
    assert tenant.node.http("GET", "/v1/kv/shop/s", token=reader).status == 200
    assert tenant.node.http("PUT", "/v1/kv/shop/s?ttl=10m&renew", "v", token=reader).status == 403
    assert tenant.as_root("GET", "/v1/leases").json["leases"] == list(tenant.leases())
