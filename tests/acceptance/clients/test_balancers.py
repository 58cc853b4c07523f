"""HAProxy and nginx in front of members, with nothing set but the addresses and the check."""

import json

import pytest

from harness import HOST, Node, defer, free_port, wait_for
from harness.etcd import etcdctl
from harness.proxy_load import Watch


def start(cluster, name, configuration, *command):
    """Returns a node that stands for the balancer. PORT in the configuration is its port."""
    front = Node(name, [], cluster.folder, free_port())
    path = cluster.folder / f"{name}.conf"
    path.write_text(configuration.replace("PORT", str(front.port)))
    process = cluster.spawn(name, *command, path)
    wait_for(lambda: front.http("GET", "/health").status == 200, name)
    return front, process


def check_json(front):
    watch = Watch(front, "k")
    plain = front.connect()
    defer(plain.close)
    plain.request("GET", "/v1/watch/k")
    lines = plain.getresponse()
    front.put("k", "v")
    assert front.get("k") == "v"
    wait_for(lambda: watch.events == [("k", "v", 1)], "the event")
    assert any('"value":"v"' in line.decode() for line in lines)
    lease = front.v3("lease/grant", {"TTL": 60})["ID"]
    assert front.v3("lease/keepalive", {"ID": lease})["result"]["TTL"] == "60"


def check_grpc(cluster, front):
    etcdctl(front, "put", "grpc", "one")
    watch = cluster.spawn("watch", "etcdctl", f"--endpoints={front.url}", "--dial-timeout=60s",
                          "watch", "grpc", "--rev=1")
    watch.wait_for_log("one")
    etcdctl(front, "put", "grpc", "two")
    watch.wait_for_log("two")


@pytest.mark.parametrize("mode, check", [("tcp", ""), ("tcp", "option httpchk"),
                                         ("http", "option httpchk /health")])
def test_haproxy(make_cluster, mode, check):
    cluster = make_cluster()
    member = cluster.members[0]
    # The dead server is checked after the member, so its fall shows that both have been.
    front, haproxy = start(cluster, "haproxy", f"""
        listen store
            mode {mode}
            bind {HOST}:PORT
            {check}
            server member {member.address} check
            server dead {HOST}:{free_port()} check backup
        """.rstrip(" "), "/usr/sbin/haproxy", "-db", "-f")
    haproxy.wait_for_log("store/dead is DOWN")
    check_json(front)
    if mode == "tcp":
        check_grpc(cluster, front)
    assert "store/member is DOWN" not in haproxy.log()
    assert "failed" not in member.log()


def nginx(cluster, server):
    folders = "".join(f"{kind}_temp_path {kind};"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {folders}
            upstream store {{ server {cluster.members[0].address}; }}
            {server}
        }}"""


def test_nginx(make_cluster):
    cluster = make_cluster(1, ["--enable-v2"])
    grpc = Node("grpc", [], cluster.folder, free_port())
    front, _ = start(cluster, "nginx", nginx(cluster, f"""
        server {{ listen {HOST}:PORT; location / {{ proxy_pass http://store; }} }}
        server {{ listen {grpc.address} http2; location / {{ grpc_pass grpc://store; }} }}"""),
                     "/usr/sbin/nginx", "-e", "stderr", "-p", cluster.folder, "-c")
    check_json(front)
    check_grpc(cluster, grpc)
    wait = front.connect()
    defer(wait.close)
    wait.request("GET", "/v2/keys/old?wait=true&stream=true")
    events = wait.getresponse()
    front.http("PUT", "/v2/keys/old?value=v")
    assert json.loads(events.readline())["node"]["value"] == "v"
