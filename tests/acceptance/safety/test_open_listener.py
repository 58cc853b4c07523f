"""A proxy does not lend its certificate to callers who have none, unless auth guards the keys."""

import json

import pytest

from harness import ETCD, HOLDFAST, HOST, ApiError, Node, PROGRAM, b64, free_port, wait_for

each_upstream = pytest.mark.parametrize("program", [HOLDFAST, ETCD], ids=lambda each: each.name)


def guarded_by_certificates(make_cluster, program):
    cluster = make_cluster(1, ["--client-cert-auth", "--bcrypt-cost=4"], tls=True, program=program)
    cluster.members[0].cli("put", "secret", "hidden")
    return cluster


def plain_text_proxy(cluster, *flags):
    """Its certificate is root's, which gives it the most to lend."""
    port = free_port()
    command = [PROGRAM, "proxy", "--endpoints", cluster.members[0].url, "--tls",
               cluster.authority.folder / "root", "--listen-addr", f"http://{HOST}:{port}", *flags]
    proxy = Node(f"proxy-{port}", command, cluster.folder, port)
    cluster.processes.append(proxy.start())
    return proxy.wait_ready()


def assert_shows_nothing(proxy, token=None):
    key = {"key": b64("secret")}
    for route, body in [("kv/range", key), ("kv/range", {**key, "serializable": True}),
                        ("kv/put", {**key, "value": b64("spoilt")})]:
        with pytest.raises(ApiError) as refusal:
            proxy.v3(route, body, token=token)
        assert refusal.value.status in (400, 401, 403)
    assert b64("hidden") not in proxy.http("POST", "/v3/maintenance/snapshot", token=token).text
    assert proxy.http("GET", "/v1/kv/secret", token=token).status in (400, 401, 403)


@each_upstream
def test_with_auth_off_a_caller_needs_a_certificate_or_the_operators_flag(make_cluster, program):
    cluster = guarded_by_certificates(make_cluster, program)
    proxy = plain_text_proxy(cluster)
    assert_shows_nothing(proxy)
    assert_shows_nothing(proxy, token="made-up")
    assert "--allow-open-listener" in proxy.http("GET", "/v1/kv/secret").text
    assert proxy.cli("auth", "init", check=False).returncode == 6
    assert plain_text_proxy(cluster, "--allow-open-listener").get("secret") == "hidden"

    optional = cluster.proxy("--client-cert-optional")
    assert optional.get("secret") == "hidden"
    assert optional.http("GET", "/v1/kv/secret", tls=cluster.authority.context()).status == 403


@each_upstream
def test_the_proxy_follows_auth_being_turned_on_and_off(make_cluster, program):
    cluster = guarded_by_certificates(make_cluster, program)
    admin, proxy = cluster.proxy(), plain_text_proxy(cluster)
    assert_shows_nothing(proxy)
    admin.v3("auth/user/add", {"name": "root", "password": "pw"})
    admin.v3("auth/role/add", {"name": "root"})
    admin.v3("auth/user/grant", {"user": "root", "role": "root"})
    admin.v3("auth/enable")
    login = {"name": "root", "password": "pw"}
    token = wait_for(lambda: proxy.v3("auth/authenticate", login), "a login")["token"]
    assert proxy.get("secret", token=token) == "hidden"
    assert_shows_nothing(proxy)

    connection = proxy.connect()
    connection.request("POST", "/v3/watch", json.dumps({"create_request": {"key": b64("secret")}}),
                       {"Authorization": token})
    watch = connection.getresponse()
    assert json.loads(watch.readline())["result"]["created"]
    admin.v3("auth/disable", token=token)
    wait_for(lambda: proxy.log().count("--allow-open-listener") == 2, "the proxy to notice")
    admin.put("secret", "newer")
    assert b64("newer").encode() not in watch.read()
    connection.close()
    assert_shows_nothing(proxy)
    assert_shows_nothing(proxy, token)
    assert admin.get("secret") == "newer"
