"""The plain HTTP API under /v1, through a proxy."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness.sockets import Raw

EVENTS = "Accept: text/event-stream"


class Api:
    """Calls the API at `node`, a proxy in front of `member`."""

    def __init__(self, cluster):
        self.member = cluster.members[0]
        self.node = cluster.proxy("--cors", "https://console.example",
                                  "--host-whitelist", "store.example")

    def ask(self, status, method, path, body=None, **headers):
        reply = self.node.http(method, path, body,
                               {name.replace("_", "-"): value for name, value in headers.items()})
        assert reply.status == status, f"{method} {path}: {reply.text}"
        if status >= 400 and method != "HEAD":
            assert reply.headers["Content-Type"] == "application/problem+json"
            assert reply.json["status"] == status
        return reply

    def put(self, key, value="v"):
        return self.ask(200, "PUT", f"/v1/kv/{key}", value).json["mod_revision"]

    def txn(self, body, status=200):
        return self.ask(status, "POST", "/v1/txn", json.dumps(body)).json

    def put_together(self, *keys):
        return self.txn({"then": [{"put": {"key": key, "value": "v"}} for key in keys]})["revision"]

    def keys(self, prefix):
        return [kv["key"] for kv in self.ask(200, "GET", f"/v1/kv/{prefix}?keys").json["kvs"]]

    def leases(self):
        return set(self.ask(200, "GET", "/v1/leases").json["leases"])

    def grant(self):
        return self.ask(200, "POST", "/v1/leases?ttl=10m").json["lease"]


@pytest.fixture
def api(make_cluster):
    return Api(make_cluster())


def test_the_key_is_the_rest_of_the_path_byte_for_byte(api):
    for path, key in (("/lead", "/lead"), ("a//b/../c/", "a//b/../c/"), ("a+b%20c", "a+b c"),
                      ("%2541", "%41"), ("q%3Fx%23", "q?x#"), ("caf%C3%A9", "café")):
        api.put(path, path)
        assert api.member.get(key) == path
    api.ask(400, "GET", "/v1/kv/100%")


def test_a_key_may_be_given_in_the_query(api):
    api.ask(200, "PUT", "/v1/kv/?key=..", "dots")
    assert api.member.get("..") == "dots"
    assert api.ask(200, "GET", "/v1/kv/?raw&key=%2E.").text == "dots"
    assert "twice" in api.ask(400, "DELETE", "/v1/kv/a?key=..").text


def test_a_listing_may_start_after_a_key_or_a_folder(api):
    api.put_together("s/a", "s/b/1", "s/b/2", "s/c")
    for query, names in (("keys&start_after=s/b/1", ["s/b/2", "s/c"]),
                         ("separator=/&start_after=s/a", ["s/b/", "s/c"]),
                         ("separator=/&start_after=s/b/", ["s/c"])):
        assert [kv["key"] for kv in api.ask(200, "GET", f"/v1/kv/s/?{query}").json["kvs"]] == names
    for path in ("s/?keys&start_after=r", "s/a?start_after=s/a"):
        api.ask(400, "GET", f"/v1/kv/{path}")


def test_bytes_that_are_not_text_come_as_base64_or_raw(api):
    api.put("bin%FF%00", b"\xff<html>")
    found = api.ask(200, "GET", "/v1/kv/bin%FF%00").json
    assert ((found["key_base64"], found["value_base64"])
            == (harness.b64(b"bin\xff\0"), harness.b64(b"\xff<html>")))
    assert not {"key", "value"} & set(found)
    assert api.ask(200, "GET", "/v1/kv/bin%FF%00?raw").body == b"\xff<html>"


def test_a_raw_value_is_never_html(api):
    api.ask(200, "PUT", "/v1/kv/page", "<script></script>", Content_Type="text/html")
    headers = api.ask(200, "GET", "/v1/kv/page?raw", Accept="text/html").headers
    assert headers["Content-Type"] == "text/plain; charset=utf-8"
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_a_missing_key_points_to_its_twin(api):
    api.put("/twin")
    for method in ("GET", "DELETE"):
        assert api.ask(404, method, "/v1/kv/twin").json["did_you_mean"] == "/twin"
    assert "did_you_mean" not in api.ask(404, "GET", "/v1/kv/single").json
    assert api.ask(404, "HEAD", "/v1/kv/single").body == b""


def test_a_cursor_pages_one_snapshot(api):
    revision = api.put_together(*(f"pages/{n}" for n in range(5)))
    seen, cursor = [], ""
    while cursor is not None:
        page = api.ask(200, "GET", f"/v1/kv/pages/?prefix&limit=2{cursor}").json
        assert page["revision"] == revision
        seen += [kv["key"] for kv in page["kvs"]]
        api.ask(200, "DELETE", "/v1/kv/pages/?prefix")
        cursor = f"&cursor={page['cursor']}" if page["more"] else None
        if cursor:
            api.ask(400, "GET", f"/v1/kv/other/?prefix{cursor}")
    assert seen == [f"pages/{n}" for n in range(5)]


def test_conditions(api):
    path = "/v1/kv/cas"
    for tag in ("*", '"0"', '"5"'):
        api.ask(412, "PUT", path, "x", If_Match=tag)
    first = api.ask(200, "PUT", path, "1", If_None_Match="*").headers["ETag"]
    assert api.ask(412, "PUT", path, "x", If_None_Match="*").headers["ETag"] == first
    assert api.ask(200, "HEAD", path).headers["ETag"] == first
    api.ask(304, "GET", path, If_None_Match=f'"1", W/{first}')
    api.ask(412, "PUT", path, "x", If_Match=f"W/{first}")
    api.ask(400, "PUT", path, "x", If_Match="")
    second = api.ask(200, "PUT", path, "2", If_Match=f'{first}, "1"').headers["ETag"]
    api.ask(412, "DELETE", path, If_Match=first)
    api.ask(412, "GET", path, If_Match=first)
    assert api.ask(200, "GET", f"{path}?raw", If_None_Match=first).text == "2"
    api.ask(200, "DELETE", path, If_Match=second.strip('"'))


def test_a_typo_never_widens_a_delete(api):
    api.put("keep/1")
    for target in ("keep/?prefx", "keep/?prefix=keep/2", "?prefix", "", "?all", "keep/?all",
                   "keep/?prefix&prefix=false", "keep/?prefix&limit=1"):
        api.ask(400, "DELETE", f"/v1/kv/{target}")
    api.ask(400, "DELETE", "/v1/kv/keep/?prefix", "limit=0")
    api.ask(400, "DELETE", "/v1/kv/keep/?prefix", If_Match='"1"')
    api.ask(404, "DELETE", "/v1/kv/keep/?prefix=false")
    api.txn({"then": [{"delete": {"key": "", "prefix": True}}]}, 400)
    api.txn({"iff": [], "then": [{"delete": {"key": "keep/1"}}]}, 400)
    assert api.keys("keep/") == ["keep/1"]
    api.ask(200, "DELETE", "/v1/kv/?prefix&all")
    assert api.keys("") == []


def test_compacted_is_410_and_too_large_is_413(api):
    old = api.put("old")
    api.member.v3("kv/compaction", {"revision": api.put("old")})
    api.ask(410, "GET", f"/v1/kv/old?revision={old}")
    api.ask(410, "GET", f"/v1/watch/old?from={old}")
    api.ask(400, "GET", f"/v1/kv/old?revision={old + 1000}")
    for size in (1536 * 1024, 3_000_000):
        api.ask(413, "PUT", "/v1/kv/large", "x" * size)


def test_a_key_with_a_ttl_ends_and_a_refused_one_leaves_no_lease(api):
    lease = api.ask(200, "PUT", "/v1/kv/brief?ttl=1500ms", "v").json["lease"]
    api.put("lasting")
    api.ask(412, "PUT", "/v1/kv/lasting?ttl=1h", "v", If_None_Match="*")
    assert api.leases() <= {lease}
    harness.wait_for(lambda: api.node.http("GET", "/v1/kv/brief").status == 404)
    for method, path in (("GET", f"leases/{lease}"), ("POST", f"leases/{lease}/renew"),
                         ("DELETE", f"leases/{lease}"), ("PUT", f"kv/k?lease={lease}")):
        api.ask(404, method, f"/v1/{path}")


def test_a_put_in_a_transaction_may_leave_a_key_on_its_lease(api):
    def put(key, status=200, **fields):
        return api.txn({"then": [{"put": {"key": key, "value": "new", **fields}}]}, status)

    def stored(key):
        kv = api.ask(200, "GET", f"/v1/kv/{key}").json
        return kv["value"], kv.get("lease")
    lease = api.grant()
    api.ask(200, "PUT", f"/v1/kv/leased?lease={lease}", "old")
    api.put("plain")
    assert "not both" in put("leased", 400, ignore_lease=True, lease=lease)["detail"]
    put("leased", 400, ignore_lease="yes")
    put("missing", 400, ignore_lease=True)
    api.ask(404, "GET", "/v1/kv/missing")
    assert stored("leased") == ("old", lease)
    for key, kept in (("leased", lease), ("plain", None)):
        put(key, ignore_lease=True)
        assert stored(key) == ("new", kept)
    put("leased", ignore_lease=False)
    assert stored("leased") == ("new", None)


def test_web_pages_are_kept_out_of_every_route(api):
    for path in ("/v1/kv/?prefix", "/v3/kv/range", "/v3/watch", "/metrics", "/version", "/x"):
        for headers in ({"Origin": "https://other.example"}, {"Origin": "null"},
                        {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "cross-site"},
                        {"Host": "rebound.example"}, {"Host": "127.0.0.1.rebound.example"}):
            api.ask(403, "GET", path, **headers)
            assert api.member.http("POST", path, headers=headers).status == 403
    api.ask(200, "GET", "/version", Origin=api.node.url, Sec_Fetch_Site="same-origin")
    api.ask(200, "GET", "/version", Host="STORE.example:2379")
    for status, method in ((204, "OPTIONS"), (404, "GET")):
        allowed = api.ask(status, method, "/v1/kv/none", Origin="https://console.example")
        assert allowed.headers["Access-Control-Allow-Origin"] == "https://console.example"


def test_changes_come_as_lines_that_mark_a_transaction(api):
    watch = Raw.get(api.node, "/v1/watch/lines/?prefix&prev&progress=1h")
    revision = api.put_together("lines/a", "lines/b")
    api.ask(200, "DELETE", "/v1/kv/lines/a")
    lines = [watch.line() for _ in range(3)]
    assert ([(each["type"], each["key"], each["mod_revision"], each.get("more"))
             for each in lines]
            == [("put", "lines/a", revision, True), ("put", "lines/b", revision, None),
                ("delete", "lines/a", revision + 1, None)])
    assert lines[2]["prev"]["value"] == "v"


def test_the_first_state_leads_into_changes_with_no_gap(api):
    for batch in range(6):
        api.put_together(*(f"first/{batch}{n:02}" for n in range(100)))
    writer = threading.Thread(target=lambda: [api.put(f"first/x{n:02}") for n in range(40)])
    writer.start()
    watch = Raw.get(api.node, "/v1/watch/first/?prefix&initial&progress=1h")
    lines = [watch.line() for _ in range(641)]
    writer.join()
    marker = [each["type"] for each in lines].index("synced")
    revision = lines.pop(marker)["revision"]
    assert [each["key"] for each in lines] == api.keys("first/")
    assert sum(each["mod_revision"] <= revision for each in lines) == marker


def test_events_resume_from_any_id_with_no_gap_and_no_repeat(api):
    api.put_together("sse/a", "sse/b")
    path = "/v1/watch/sse/?prefix&initial&progress=1h"
    watch = Raw.get(api.node, path, EVENTS)
    assert watch.headers["content-type"] == "text/event-stream"
    api.put_together("sse/c", "sse/d", "sse/e")
    api.put("sse/f")
    events = [watch.event() for _ in range(8)]
    for index, (place, _) in enumerate(events[:-1]):
        resumed = Raw.get(api.node, path, EVENTS, f"Last-Event-ID: {place}")
        assert [resumed.event() for _ in events[index:]] == [(place, None), *events[index + 1:]]


def test_a_quiet_stream_follows_the_revision(api):
    watch = Raw.get(api.node, "/v1/watch/quiet?progress=100ms")
    revision = api.put("elsewhere")
    harness.wait_for(lambda: watch.line() == {"type": "progress", "revision": revision})


def test_once_ends_after_one_whole_revision(api):
    revision = api.put_together("once/a", "once/b")
    api.put("once/c")
    text = api.ask(200, "GET", f"/v1/watch/once/?prefix&once&from={revision}").text
    assert [json.loads(line)["key"] for line in text.splitlines()] == ["once/a", "once/b"]


def test_websockets(api):
    plain = Raw.websocket(api.node, "/v1/watch/socket?progress=1h")
    assert ((plain.status, plain.headers["sec-websocket-accept"])
            == (101, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="))
    etcd = Raw.websocket(api.node, "/v3/watch")
    request = json.dumps({"create_request": {"key": harness.b64("socket")}, "pad": "x" * 200})
    etcd.send_frame(0x01, request[:9].encode())
    etcd.send_frame(0x89, b"ping")
    etcd.send_frame(0x80, request[9:].encode())
    assert etcd.frame() == (10, b"ping")
    assert json.loads(etcd.frame()[1])["result"]["created"]
    api.put("socket", "x" * 70000)
    assert json.loads(plain.frame()[1])["value"] == "x" * 70000
    assert len(json.loads(etcd.frame()[1])["result"]["events"]) == 1
    plain.send_frame(0x88, b"")
    assert plain.frame() == (8, (1000).to_bytes(2, "big"))
    etcd.send(b"\x81\x02{}")  # Not masked.
    assert etcd.frame() == (8, (1002).to_bytes(2, "big"))


def queue(api, path, name, length):
    waiter = Raw(api.node, f"POST {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
    harness.wait_for(lambda: len(api.keys(f"{name}/")) == length)
    return waiter


def test_holders_take_turns_with_rising_tokens_and_a_leaver_is_removed(api):
    first = api.ask(200, "POST", "/v1/locks/turns").json
    leaver = queue(api, f"/v1/locks/turns?lease={api.grant()}", "turns", 2)
    waiter = queue(api, "/v1/locks/turns", "turns", 3)
    api.ask(409, "POST", f"/v1/locks/turns?wait=50ms&lease={api.grant()}")
    leaver.close()
    harness.wait_for(lambda: len(api.keys("turns/")) == 2)
    assert api.ask(200, "GET", "/v1/locks/turns").json["key"] == first["key"]
    api.ask(200, "DELETE", f"/v1/locks/turns?lease={first['lease']}")
    assert waiter.head() == 200
    assert json.loads(waiter.body())["fencing_token"] > first["fencing_token"]
    fenced = {"key": first["key"], "create_revision": first["fencing_token"]}
    assert not api.txn({"if": [fenced]})["succeeded"]


def test_rivals_on_two_nodes_never_overlap_while_others_hang_up(api):
    api.put("counter", "0")

    def count(node):
        for _ in range(10):
            Raw(node, "POST /v1/locks/busy?ttl=2s HTTP/1.0\r\n\r\n").close()
            lease = node.http("POST", "/v1/locks/busy").json["lease"]
            node.put("counter", str(int(node.get("counter")) + 1))
            node.http("DELETE", f"/v1/leases/{lease}")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, [api.member, api.node] * 3))
    assert api.node.get("counter") == "60"


def test_a_waiter_whose_lease_ends_is_not_told_that_it_won(api):
    api.ask(200, "POST", "/v1/locks/lost")
    lease = api.grant()
    waiter = queue(api, f"/v1/locks/lost?lease={lease}", "lost", 2)
    api.ask(200, "DELETE", f"/v1/leases/{lease}")
    assert waiter.head() == 409


def test_a_waiter_outlasts_its_own_ttl(api):
    api.ask(200, "POST", "/v1/locks/long?ttl=3s")
    waiter = Raw(api.node, "POST /v1/locks/long?ttl=2s HTTP/1.0\r\n\r\n")
    assert waiter.head() == 200


def test_hanging_up_on_a_second_call_never_releases_a_held_lock(api):
    held = api.ask(200, "POST", "/v1/locks/again").json
    path = f"/v1/locks/again?lease={held['lease']}"
    for _ in range(20):
        Raw(api.node, f"POST {path} HTTP/1.0\r\n\r\n").close()
    assert api.ask(200, "POST", path).json == held


@pytest.fixture
def document(api):
    return api.ask(200, "GET", "/v1/openapi.json").json


def check(document, value, schema):
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].split("/")[-1]]
    if "anyOf" in schema:
        return check(document, value, schema["anyOf"]["kvs" in value])
    kinds = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
    assert type(value) is kinds[schema["type"]], value
    for item in value if "items" in schema else ():
        check(document, item, schema["items"])
    for name in value if "properties" in schema else ():
        check(document, value[name], schema["properties"][name])


def test_it_lists_exactly_the_methods_and_parameters_of_each_path(document, api):
    for pattern, operations in document["paths"].items():
        path = re.sub(r"\{\w+\}", "1", pattern)
        allowed = api.ask(405, "TRACE", path).headers["Allow"]
        assert set(allowed.lower().split(", ")) == set(operations)
        for method in set(operations) - {"head"}:
            named = [each["name"] for each in operations[method]["parameters"]
                     if each["in"] == "query"]
            detail = api.ask(400, method.upper(), f"{path}?unheard").json["detail"]
            assert detail.endswith(f" takes {', '.join(named) or 'none'}"), detail


def test_every_operation_answers_in_its_schema(document, api):
    left = {(method, pattern) for pattern, operations in document["paths"].items()
            for method in operations if method != "head"}

    def call(method, pattern, query="", body=None, **parts):
        left.discard((method, pattern))
        operation = document["paths"][pattern][method]
        if isinstance(body, dict):
            check(document, body, operation["requestBody"]["content"]["application/json"]["schema"])
            body = json.dumps(body)
        reply = api.ask(200, method.upper(), pattern.format(**parts) + query, body)
        content = operation["responses"]["200"]["content"][reply.headers["Content-Type"]]
        check(document, reply.json, content["schema"])
        return reply.json

    lease = call("post", "/v1/leases", "?ttl=60")["lease"]
    stored = call("put", "/v1/kv/{key}", f"?lease={lease}", b"\xff", key="k")
    call("get", "/v1/kv/{key}", key="k")
    call("get", "/v1/kv/{key}", "?prefix", key="k")
    call("get", "/v1/watch/{key}", f"?once&from={stored['revision']}", key="k")
    call("post", "/v1/txn", body={"if": [{"key": "k", "version": 0, "op": ">"}], "then": [
        {"put": {"key": "a", "value": ""}}, {"txn": {"then": [{"get": {"key": "k"}}]}},
        {"delete": {"key": "b"}}]})
    call("get", "/v1/history/{key}", "?prefix&limit=1", key="")
    call("post", "/v1/revert/{key}", "?to=1&dry_run", key="k")
    call("get", "/v1/export/{key}", key="k")
    call("post", "/v1/load/{key}", body='{"key": "", "value": ""}', key="loaded")
    call("get", "/v1/leases")
    call("get", "/v1/leases/{id}", id=lease)
    call("post", "/v1/leases/{id}/renew", id=lease)
    call("post", "/v1/locks/{lock}", f"?lease={lease}", lock="l")
    call("get", "/v1/locks/{lock}", lock="l")
    call("delete", "/v1/locks/{lock}", f"?lease={lease}", lock="l")
    call("delete", "/v1/kv/{key}", key="k")
    call("delete", "/v1/leases/{id}", id=lease)
    call("put", "/v1/tenants/{name}", body={"prefix": "t/", "max_keys": 5}, name="t")
    call("patch", "/v1/tenants/{name}", body={"grant_read": ["shared/"]}, name="t")
    token = call("post", "/v1/tenants/{name}/tokens", name="t")["token_id"]
    call("get", "/v1/tenants")
    call("get", "/v1/tenants/{name}", name="t")
    call("delete", "/v1/tenants/{name}/tokens/{id}", name="t", id=token)
    call("get", "/v1/tenants/{name}/tokens", name="t")
    call("delete", "/v1/tenants/{name}/tokens", "?all", name="t")
    call("put", "/v1/tenants", body={"tenants": [{"name": "t", "prefix": "u/", "grants": [
        {"permission": "read", "key": "k"}]}]})
    call("get", "/v1/users")
    call("get", "/v1/users/{name}/explain", "?key=k", name="t")
    call("put", "/v1/users/{name}/password", body={"password": "p"}, name="t")
    call("delete", "/v1/tenants/{name}", name="t")
    call("get", "/v1/alarms")
    call("delete", "/v1/alarms")
    call("post", "/v1/compact", "?all")
    call("post", "/v1/verify")
    call("get", "/v1/members")
    added = call("post", "/v1/members", f"?learner&peer_urls=http://{harness.HOST}:"
                                        f"{harness.free_port()}")["id"]
    call("patch", "/v1/members/{id}", f"?peer_urls=http://{harness.HOST}:{harness.free_port()}",
         id=added)
    call("delete", "/v1/members/{id}", id=added)
    # These need a second member that runs. tenants/test_runbook.py has one.
    left -= {("post", "/v1/members/{id}/promote"), ("post", "/v1/members/{id}/resync")}
    call("put", "/v1/hosts/{name}/revocation", name="web")
    call("get", "/v1/hosts")
    call("delete", "/v1/hosts/{name}/revocation", name="web")
    call("get", "/v1/enrol-tokens")
    # These need a member that enrols hosts. enrolment/test_enrol_tokens.py has one.
    left -= {("post", "/v1/enrol-tokens"), ("delete", "/v1/enrol-tokens/{id}")}
    call("get", "/v1/status")
    call("get", "/v1/events")
    call("get", "/v1/top")
    # These need auth to be on. safety/test_logging_out.py has that.
    left -= {("post", "/v1/login"), ("delete", "/v1/login")}
    assert (api.ask(200, "GET", "/v1/metrics").headers.get_content_type()
            in document["paths"]["/v1/metrics"]["get"]["responses"]["200"]["content"])
    left.remove(("get", "/v1/metrics"))
    call("get", "/v1/openapi.json")
    assert left == set()


def test_stale_reads_say_their_age_and_the_rest_is_503(make_cluster):
    cluster = make_cluster()
    proxy = cluster.proxy("--cache-prefix", "app/")
    proxy.put("app/k", "v")
    harness.wait_for(lambda: proxy.get("app/k") == "v")
    watch = Raw.get(proxy, "/v1/watch/app/?prefix&initial")
    assert watch.line()["key"] == "app/k"
    cluster.members[0].kill()
    harness.wait_for(lambda: proxy.http("GET", "/v1/kv/app/k?stale").headers["Age"])
    refused = proxy.http("GET", "/v1/kv/app/k")
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert proxy.http("GET", "/livez").status == 200
    assert proxy.http("GET", "/readyz").status == 503
