"""Labelled and read-only tokens, and tenants that manage their own."""

import time

import pytest

from harness import ApiError, b64, wait_for
from harness.migration.snapshots import log_in
from harness.sockets import Raw
from harness.tenants import Operator

TOKENS = "/v1/tenants/shop/tokens"


@pytest.fixture(params=[False, True], ids=["member", "proxy"])
def ops(make_cluster, request):
    operator = Operator(make_cluster(1, ["--bcrypt-cost", "4"]), request.param)
    operator.shop = operator.out("tenant", "add", "shop", "--prefix", "shop/", "--read", "catalog/")
    return operator


def test_a_read_only_token_reads_and_watches_and_changes_nothing(ops):
    reader = ops.out("token", "create", "shop", "--read-only")
    lock = ops.http("POST", "/v1/locks/shop/job?ttl=1h", token=ops.shop)
    lease = lock["lease"]
    watch = Raw.get(ops.node, f"/v1/watch/shop/k?initial&access_token={reader}")
    assert watch.line()["type"] == "synced"
    written = ops.node.put("shop/k", "v", token=ops.shop)
    assert watch.line()["value"] == ops.node.get("shop/k", token=reader) == "v"
    if ops.node is not ops.member:
        hits = ops.node.metric("etcd_grpc_proxy_cache_hits_total")
        wait_for(lambda: ops.node.get("shop/k", token=reader) == "v"
                 and ops.node.metric("etcd_grpc_proxy_cache_hits_total") > hits, "a cached read")
    get, put = {"get": {"key": "shop/k"}}, {"put": {"key": "shop/k", "value": "w"}}
    ops.http("POST", "/v1/txn", {"then": [get]}, token=reader)
    for path in f"/v1/leases/{lease}", "/v1/leases", "/v1/locks/shop/job", TOKENS:
        ops.http("GET", path, token=reader)
    ops.http("GET", "/v1/kv/bank/k", token=reader, status=403)

    own_id = ops.http("GET", "/v1/status", token=reader)["viewer"]["token_id"]
    for method, path, body in (
            ("PUT", "/v1/kv/shop/k", "w"), ("PUT", "/v1/kv/shop/k?ttl=1m", "w"),
            ("DELETE", "/v1/kv/shop/k", None), ("POST", "/v1/txn", {"then": [get], "else": [put]}),
            ("POST", "/v1/txn", {"then": [{"txn": {"then": [put]}}]}),
            ("POST", "/v1/leases?ttl=1m", None), ("POST", f"/v1/leases/{lease}/renew", None),
            ("DELETE", f"/v1/leases/{lease}", None), ("POST", "/v1/locks/shop/other", None),
            ("POST", f"/v1/locks/shop/other?lease={lease}", None),
            ("DELETE", f"/v1/locks/shop/job?lease={lease}", None),
            ("POST", "/v1/compact?all", None), ("POST", TOKENS, None),
            ("POST", f"{TOKENS}?read_only&rotate=0", None), ("DELETE", f"{TOKENS}?all", None),
            ("DELETE", f"{TOKENS}/{own_id}", None)):
        assert "read-only" in ops.http(method, path, body, token=reader, status=403)["detail"]
    with pytest.raises(ApiError, match="permission denied"):
        ops.v3("election/campaign", {"name": b64("shop/e"), "lease": int(lease, 16)}, token=reader)
    assert ops.node.put("shop/k", "w", token=ops.shop) == written + 1

    assert watch.line()["value"] == "w"
    ops.cli("token", "revoke", "shop", own_id, token=ops.shop)
    assert watch.line()["type"] == "error"
    ops.http("GET", "/v1/kv/shop/k", token=reader, status=401)


def test_a_read_only_token_of_root_can_look_and_cannot_take_a_backup(ops, tmp_path):
    reader = ops.out("token", "create", "root", "--read-only")
    document = ops.out("tenant", "export", token=reader)
    for words in ("events",), ("status",), ("alarm", "list"), ("tenant", "apply", "-f", "-",
                                                               "--dry-run"):
        ops.cli(*words, token=reader, stdin=document)
    for words in (("snapshot", "save", tmp_path / "backup"), ("token", "create", "root"),
                  ("tenant", "apply", "-f", "-"), ("put", "k", "v"), ("member", "remove", "m1")):
        assert ops.cli(*words, token=reader, stdin=document, check=False).returncode == 6, words


def test_a_proxy_with_a_read_only_token_speaks_for_nobody(make_cluster):
    cluster = make_cluster(1, tls=True)
    member = cluster.members[0]
    member.cli("auth", "init")
    tokens = [member.cli("tenant", "add", "edge", "--prefix", "edge/").stdout.strip(),
              member.cli("token", "create", "edge", "--read-only").stdout.strip()]
    member.cli("auth", "allow-proxy", "edge", "root")
    statuses = [cluster.proxy("--token", token).http("PUT", "/v1/kv/k", "v").status
                for token in tokens]
    assert statuses == [200, 403]


def test_a_rotation_replaces_the_tokens_of_its_label_and_keeps_their_kind(ops):
    start = int(time.time())
    app = ops.http("POST", f"{TOKENS}?label=app")
    dashboard = ops.out("token", "create", "shop", "--label", "dash board", "--read-only")
    assert start <= app["details"]["created"] <= time.time()
    assert "\tread-only\tdash board" in ops.out("token", "list", "shop")

    renewed = ops.json("token", "rotate", "shop", "--overlap", "0", token=app["token"])
    assert (renewed["details"]["label"], renewed["details"]["issued_by"]) == ("app",
                                                                              app["token_id"])
    ops.http("GET", TOKENS, token=app["token"], status=401)
    ops.http("GET", TOKENS, token=dashboard)
    again = ops.http("POST", f"{TOKENS}?rotate=0&label=dash%20board", token=renewed["token"])
    assert again["details"]["read_only"]
    ops.http("GET", TOKENS, token=dashboard, status=401)
    ops.http("POST", f"{TOKENS}?rotate=0&read_only")
    assert sorted((each["label"], each["read_only"]) for each in ops.http("GET", TOKENS)["tokens"]
                  ) == [("", False), ("", True), ("app", False)]
    for label in "x" * 129, "a%0Ab", "%FF":
        ops.http("POST", f"{TOKENS}?label={label}", status=400)


def test_a_tenant_gains_nothing_by_managing_its_tokens(ops):
    bank = ops.json("tenant", "add", "bank", "--prefix", "bank/")
    for user in "bank", "root", "nobody":
        for method, rest in (("POST", ""), ("GET", ""), ("DELETE", "?all"),
                             ("DELETE", f"/{bank['token_id']}")):
            ops.http(method, f"/v1/tenants/{user}/tokens{rest}", token=ops.shop, status=403)
    ops.http("DELETE", f"{TOKENS}/{bank['token_id']}", token=ops.shop, status=404)
    assert ops.cli("token", "list", token=ops.shop, check=False).returncode == 6

    brief = ops.out("token", "create", "shop", "--ttl", "1h")
    assert 0 < ops.http("POST", f"{TOKENS}?ttl=100h", token=brief)["details"]["ttl"] <= 3600
    assert "with the token that created it" in ops.cli("token", "create", "shop",
                                                       token=brief).stderr
    ops.cli("user", "passwd", "shop", "--password-file", "-", stdin="secret")
    assert ops.node.http("POST", TOKENS, **log_in(ops.node, "shop", "secret")).status == 403

    for _ in range(100 - len(ops.http("GET", TOKENS)["tokens"])):
        ops.http("POST", TOKENS, token=ops.shop)
    ops.http("POST", TOKENS, token=ops.shop, status=429)
    last = ops.http("POST", f"{TOKENS}?rotate=0", token=ops.shop)
    assert ops.http("GET", TOKENS, token=last["token"])["tokens"] == [last["details"]]


def test_the_viewer_says_what_the_caller_may_do(ops):
    def viewer(token):
        found = ops.http("GET", "/v1/status", token=token)["viewer"]
        assert all(keys["prefix"] for keys in found["readable"] + found["writable"])
        return ([keys["key"] for keys in found["readable"]],
                [keys["key"] for keys in found["writable"]],
                found["read_only"], found["may_issue_tokens"])

    ops.cli("tenant", "set", "shop", "--write", "shop0")
    assert viewer(ops.root) == ([""], [""], False, True)
    assert viewer(ops.out("token", "create", "root", "--read-only")) == ([""], [], True, False)
    assert viewer(ops.shop) == (["catalog/", "shop/", "shop0"], ["shop/", "shop0"], False, True)
    assert viewer(ops.out("token", "create", "shop", "--read-only")) == (
        ["catalog/", "shop/", "shop0"], [], True, False)
    jailed = ops.out("tenant", "add", "cell", "--prefix", "hidden/", "--jail")
    assert viewer(jailed) == ([""], [""], False, True)
    assert "hidden" not in str(ops.http("GET", "/v1/status", token=jailed))
