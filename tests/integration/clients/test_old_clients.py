"""What etcd's released clients send and rely on."""

import subprocess

import hpack
import pytest

from harness import ApiError, environment, wait_for
from harness.sockets import Raw, framed, h2_frame, proto

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY = 0, 1, 3, 4, 6, 7
END_STREAM, END_HEADERS = 1, 4
PUT = {":method": "POST", ":scheme": "http", ":path": "/etcdserverpb.KV/Put", ":authority": "a",
       "content-type": "application/grpc"}
MESSAGE = framed(proto(1, b"k") + proto(2, b"v"))


def connect(node):
    return Raw(node, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + h2_frame(SETTINGS, 0, 0))


def next_of(raw, *kinds):
    """The kind and the payload of the next such frame, or None at the connection's end."""
    while head := raw.file.read(9):
        payload = raw.file.read(int.from_bytes(head[:3], "big"))
        if head[3] in kinds:
            return head[3], payload
    return None


def put(node, fields):
    """Whether it was answered with DATA or RESET. None stands for a field that is left out."""
    raw = connect(node)
    head = hpack.Encoder().encode([pair for pair in fields if pair[1] is not None])
    raw.send(h2_frame(HEADERS, END_HEADERS, 1, head) + h2_frame(DATA, END_STREAM, 1, MESSAGE))
    return next_of(raw, DATA, RESET)[0]


def test_grpc_takes_any_authority(make_cluster):
    cluster = make_cluster()
    for node in cluster.members[0], cluster.proxy():
        for authority in ("#initially=[a:2379;b:2379]", "http://a:2379", "/run/my störe.sock", "",
                          None):
            assert put(node, (PUT | {":authority": authority}).items()) == DATA, authority
        assert put(node, (PUT | {":scheme": "unix", "name": " padded "}).items()) == DATA


def test_a_malformed_request_is_reset_and_its_cause_is_logged_within_a_limit(make_cluster):
    member = make_cluster().members[0]
    for fields, cause in (
            (PUT | {"token": "hunter2\n"}, '"token" has a control character'),
            (PUT | {"Token": "a"}, '"Token" is no lower-case token'),
            (PUT | {"connection": "close"}, '"connection" is for HTTP/1 alone'),
            (PUT | {":path": None}, '":path" is missing'),
            (PUT | {":path": "Put"}, '":path" is no path'),
            ({"te": "trailers"} | PUT, '":method" follows an ordinary one'),
            (PUT | {"content-length": "3"}, "states less than the body"),
            (PUT | {"content-length": "99"}, "states more than the body")):
        assert put(member, fields.items()) == RESET, cause
        member.wait_for_log(cause)
    raw = connect(member)
    raw.send(h2_frame(DATA, 0, 0, b"x"))
    assert next_of(raw, GOAWAY)
    member.wait_for_log("DATA: stream_id == 0")
    assert member.get("k") is None
    for _ in range(100):
        assert put(member, [(":path", "/"), *PUT.items()]) == RESET
    member.stop()
    assert member.log().count("HTTP/2 protocol error from 127.0.0.1:") < 50
    assert "hunter2" not in member.log()


def test_the_keepalive_flags_end_silent_and_eager_clients(make_cluster):
    cluster = make_cluster(1, ["--grpc-keepalive-interval=50ms", "--grpc-keepalive-timeout=50ms"])
    silent = connect(cluster.members[0])
    assert next_of(silent, PING)
    assert next_of(silent, PING) is None
    eager = connect(make_cluster(1, ["--grpc-keepalive-min-time=1h"]).members[0])
    eager.send(4 * h2_frame(PING, 0, 0, bytes(8)))
    assert next_of(eager, GOAWAY)[1].endswith(b"too_many_pings")
    assert next_of(eager, GOAWAY) is None


def test_only_a_simple_login_is_extended_by_use(make_cluster):
    """The JWT, which is issued later and lasts longer, serves as the clock."""
    cluster = make_cluster(2, ["--bcrypt-cost=4"], member_flags=[
        ["--auth-token-ttl=3"], ["--auth-token=jwt,sign-method=RS256,priv-key=unread,ttl=4s"]])
    first, second = cluster.members
    first.v3("auth/user/add", {"name": "root", "password": "pw"})
    first.v3("auth/user/grant", {"user": "root", "role": "root"})
    first.v3("auth/enable")
    proxy = cluster.proxy()
    idle, busy, jwt = (node.v3("auth/authenticate", {"name": "root", "password": "pw"})["token"]
                       for node in (first, first, second))
    assert idle != busy

    def jwt_has_run_out():
        assert proxy.http("GET", "/v1/kv/k", token=busy).status == 404
        return first.http("GET", "/v1/kv/k", token=jwt).status == 401
    wait_for(jwt_has_run_out)
    for node in first, second, proxy:
        assert node.get("k", token=busy) is None
        with pytest.raises(ApiError, match="invalid auth token"):
            node.get("k", token=idle)


def test_a_health_probe_whose_certificate_names_no_user_finds_a_member_healthy(make_cluster):
    cluster = make_cluster(tls=True)
    cluster.members[0].cli("auth", "init")
    cluster.authority.issue("probe")
    for node in cluster.members[0], cluster.proxy():
        subprocess.run(["etcdctl", f"--endpoints={node.url}", "--command-timeout=60s",
                        "--dial-timeout=60s", *cluster.authority.client_flags("probe"), "endpoint",
                        "health"], env=environment(), check=True)
        # Later releases of etcdctl ask this too.
        assert "alarms" not in node.v3("maintenance/alarm", tls=cluster.authority.context("probe"))


def test_leases_of_one_ttl_are_listed_in_the_order_of_their_grants_and_renewals(make_cluster):
    member = make_cluster().members[0]
    for number in 5, 3, 8, 1, 7:
        member.v3("lease/grant", {"ID": number, "TTL": 600})
    member.v3("lease/keepalive", {"ID": 3})
    assert [int(each["ID"]) for each in member.v3("lease/leases")["leases"]] == [5, 8, 1, 7, 3]
