"""Credentials that must stop working: a login that was ended, and a browser's certificate in the
hands of another site."""

import json

from harness.sockets import Raw


def test_a_login_ends_at_every_node_with_its_watches_and_stays_ended(make_cluster):
    cluster = make_cluster(3, ["--bcrypt-cost", "4"])
    member, proxy, other_proxy = cluster.members[0], cluster.proxy(), cluster.proxy()
    root = member.cli("auth", "init").stdout.strip()
    member.http("PUT", "/v1/tenants/a", '{"prefix": "a/", "password": "secret"}', token=root)
    member.put("a/k", "v", token=root)

    def log_in(**body):
        return proxy.http("POST", "/v1/login", json.dumps({"name": "a", **body}))

    def statuses(token):
        return {node.http("GET", "/v1/kv/a/k", token=token).status
                for node in cluster.running_nodes()}

    assert log_in(password="wrong").status == 401
    malformed = log_in(password=["secret"])
    assert malformed.status == 400 and "secret" not in malformed.text
    ended, kept = (log_in(password="secret").json["token"] for _ in range(2))
    watch = Raw.get(other_proxy, f"/v1/watch/a/k?initial&progress=1h&access_token={ended}")
    assert [watch.line()["type"] for _ in range(2)] == ["put", "synced"]
    assert statuses(ended) == {200}

    assert proxy.http("DELETE", "/v1/login", token=ended).json == {"logged_out": True}
    assert (statuses(ended), statuses(kept)) == ({401}, {200})
    assert watch.line()["type"] == "error"
    assert proxy.http("DELETE", "/v1/login", token=ended).status == 401
    assert proxy.http("DELETE", "/v1/login", token=root).status == 400
    cluster.kill()
    cluster.start()
    assert (statuses(ended), statuses(kept)) == ({401}, {200})


def test_only_a_named_origin_may_use_a_certificate(make_cluster):
    member = make_cluster(tls=True, flags=["--cors", "*,https://named.example"]).members[0]
    for headers, status in (({"Origin": "https://other.example"}, 403),
                            ({"Origin": "null"}, 403),
                            ({"Sec-Fetch-Site": "cross-site"}, 403),
                            ({"Origin": f"http://{member.address}"}, 403),
                            ({"Origin": member.url, "Sec-Fetch-Site": "cross-site"}, 403),
                            ({"Origin": member.url}, 200),
                            ({"Origin": "https://named.example"}, 200)):
        assert member.http("PUT", "/v1/kv/k", "v", headers).status == status, headers
