"""Moving a prefix as lines of JSON."""

import json
import subprocess

from harness import PROGRAM, holdfast, wait_for
from harness.sockets import Raw

ODD = {"": b"the prefix itself", "a": b"", "b%FF%00": bytes(range(256)), "c/d": 'é"\\\r\n'.encode(),
       "large": b"\x01" * 1_400_000}
GOOD = b'{"key":"a","value":"1"}\n{"key":"b","value":"2"}\n'


def load(tenant, prefix, body, status=200):
    return tenant.ask(status, "POST", f"/v1/load/{tenant.home}{prefix}", body).json


def export(tenant, rest):
    return tenant.ask(200, "GET", f"/v1/export/{tenant.home}{rest}")


def load_by_command(tenant, prefix, body):
    return holdfast("load", f"{tenant.home}{prefix}", stdin=body, env=tenant.env, check=False)


def test_keys_move_byte_for_byte(tenant):
    for key, value in ODD.items():
        revision = tenant.put(f"from/{key}", value)
    tenant.put("from0")
    exported = export(tenant, "from/")
    assert exported.headers["Content-Type"] == "application/x-ndjson"
    assert exported.headers["Holdfast-Revision"] == str(revision + 1)
    assert holdfast("export", f"{tenant.home}from/", stdin=b"", env=tenant.env).stdout == (
        exported.body)

    assert load(tenant, "one/", exported.body) == {
        "revision": revision + 2, "created": 5, "updated": 0, "unchanged": 0, "leases_dropped": 0}
    assert load_by_command(tenant, "two/", exported.body).stdout == (
        f"5 created, 0 updated, 0 unchanged; now at revision {revision + 3}\n".encode())
    for prefix in ("one/", "two/"):
        assert {key: tenant.kv(200, "GET", f"{prefix}{key}?raw").body for key in ODD} == ODD

    tenant.put("from/a", "changed")
    tenant.put("from/extra")
    assert export(tenant, f"from/?revision={revision}").body == exported.body
    again = load(tenant, "from/", exported.body)
    assert (again["updated"], again["unchanged"], tenant.count("from/")) == (1, 4, 6)
    assert export(tenant, "none/").body == b""
    assert load(tenant, "none/", b"")["revision"] == again["revision"]


def test_the_largest_value_that_a_put_takes_can_be_loaded(tenant):
    value = b"v" * (1536 * 1024 - len(f"{tenant.home}a/k") - 6)
    tenant.kv(413, "PUT", "a/k", value + b"v")
    tenant.put("a/k", value)
    exported = export(tenant, "a/").body
    assert load(tenant, "a/longer/prefix/", exported)["created"] == 1
    assert load_by_command(tenant, "another/", exported).returncode == 0
    assert tenant.kv(200, "GET", "another/k?raw").body == value


def test_a_lease_is_exported_but_not_restored(tenant):
    lease = tenant.kv(200, "PUT", "app/k?ttl=1h", "v").json["lease"]
    exported = export(tenant, "app/")
    assert exported.json == {"key": "k", "value": "v", "lease": lease}
    assert load(tenant, "app/", exported.body)["unchanged"] == 1
    assert load(tenant, "copy/", exported.body)["leases_dropped"] == 1
    assert [tenant.kv(200, "GET", key).json.get("lease") for key in ("app/k", "copy/k")] == [
        lease, None]


def test_files_as_people_save_them(tenant):
    first, second = GOOD.splitlines()
    for number, body in enumerate((
            GOOD.rstrip(), GOOD.replace(b"\n", b"\r\n"), GOOD.replace(b"\n", b"\r"),
            b"\xef\xbb\xbf" + first + b"\n\xef\xbb\xbf" + second, b"\n \n" + GOOD + b"\t\n\n",
            second + b"  \n  " + first, GOOD.replace(b'"key":', b'"Key" : '),
            GOOD.replace(b"}", b',"mod_revision":7,"version":1,"lease":null}'),
            GOOD.replace(b'"value":"1"', b'"value_base64":"MQ=="'))):
        load(tenant, f"http{number}/", body)
        assert load_by_command(tenant, f"cli{number}/", body).returncode == 0
        assert export(tenant, f"http{number}/").body == export(tenant, f"cli{number}/").body == GOOD


def test_a_bad_line_is_named_and_nothing_is_written(tenant):
    revision = tenant.put("k")
    start = b"".join(b'{"key":"%d","value":""}\r\n' % n for n in range(3000)) + b"\r\n"
    for line, cause in ((b'{"key":"a","val', "not one JSON object"), (b"[]", "jq -c '.[]'"),
                        (b"{", "jq -c ."),
                        (b'{"key":"a"}', "no value"), (b'{"value":""}', "no key"),
                        (b'{"key":"a","value":5}', "must be a string"),
                        (b'{"key":"a","value_base64":"!"}', "not base64"),
                        (b'{"key":"a","value":"","ttl":5}', "unknown field"),
                        (b'{"key":"a","key":"b","value":""}', "twice"),
                        (b'{"key":"a","value":"\xe9"}', "not UTF-8"),
                        (GOOD.replace(b"\n", b""), "--data-binary"),
                        (GOOD.decode().encode("utf-16"), "UTF-16"),
                        (b'{"key":"7","value":"again"}', "an earlier line")):
        body = start + line + b"\n" + GOOD
        detail = load(tenant, "app/", body, 400)["detail"]
        assert "line 3002: " in detail and cause in detail
        result = load_by_command(tenant, "app/", body)
        assert result.returncode == 2 and b"line 3002: " in result.stderr
    huge = GOOD + json.dumps({"key": "c", "value": "v" * 1_600_000}).encode()
    assert "line 3: " in load(tenant, "app/", huge, 413)["detail"]
    assert b"line 3: " in load_by_command(tenant, "app/", huge).stderr
    tenant.ask(400, "POST", "/v1/load/", GOOD)
    tenant.cli("load", "", code=2)

    for limit in (1, 2):
        tenant.limit(max_keys=limit)
        assert "may hold" in load(tenant, "app/", GOOD, 429)["detail"]
    assert tenant.kv(200, "GET", "?prefix").json["revision"] == revision


def test_an_export_that_fails_midway_does_not_load(tenant):
    load(tenant, "app/", b"".join(b'{"key":"%d","value":"%s"}\n' % (n, b"v" * 100_000)
                                  for n in range(20)))
    # Its first page does not fit the pipe, so it cannot ask for the second until that is read.
    with subprocess.Popen([PROGRAM, "export", f"{tenant.home}app/"], env=tenant.env, bufsize=0,
                          stdout=subprocess.PIPE) as exporting:
        start = exporting.stdout.read(1)
        tenant.compact()
        cut_short = start + exporting.stdout.read()
    assert exporting.returncode == 1
    detail = load(tenant, "copy/", cut_short, 400)["detail"]
    assert "line 17: the export failed" in detail and "compacted" in detail
    assert tenant.count("copy/") == 0


def test_a_load_keeps_to_its_tenants_rate(tenant):
    body = b"".join(b'{"key":"%04d","value":""}\n' % n for n in range(7000))
    tenant.limit(rate=6)
    assert load(tenant, "app/", body)["created"] == 7000
    assert holdfast("export", f"{tenant.home}app/", stdin=b"", env=tenant.env).stdout == body


def test_a_load_outlasts_the_restart_of_its_member_and_nothing_shows_until_its_end(make_cluster):
    cluster = make_cluster(1)
    member, proxy = cluster.members[0], cluster.proxy()
    empty = member.metric("holdfast_state_kept_bytes")
    start = "".join(f'{{"key":"{n}","value":"v"}}\n' for n in range(1500))
    upload = Raw(proxy, "POST /v1/load/app/ HTTP/1.1\r\nHost: localhost\r\n"
                        f"Content-Length: {len(start) + len(GOOD)}\r\n\r\n{start}")
    wait_for(lambda: member.metric("holdfast_state_kept_bytes") > empty + 100_000, "staged keys")
    assert member.http("GET", "/v1/export/app/").body == b""
    member.restart().wait_ready()
    wait_for(lambda: proxy.http("GET", "/v1/kv/app/?count").status == 200)
    upload.send(GOOD.decode())
    assert upload.head() == 200
    assert json.loads(upload.body())["created"] == 1502
