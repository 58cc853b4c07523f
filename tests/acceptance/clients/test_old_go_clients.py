"""Programs whose etcd client puts a URL, a path or a list of endpoints in :authority."""

import http.client
import json
import secrets
import ssl
import subprocess

from harness import HOST, TIMEOUT, environment, free_port, kube_apiserver, wait_for

ETCDCTL = "/usr/bin/etcdctl"  # Debian 12's. The one on PATH is later.
MAPS = "/api/v1/namespaces/default/configmaps"


def test_etcdctl_3_4(make_cluster):
    cluster = make_cluster(start=False)
    member, path = cluster.members[0], cluster.folder / "store.sock"
    member.start(f"--listen-client-http-urls=unix://{path},unix://local:1").wait_ready()

    def command(endpoints, *arguments):
        return [ETCDCTL, f"--endpoints={endpoints}", "--command-timeout=60s", "--dial-timeout=60s",
                *arguments]

    def run(*arguments):
        return subprocess.run(command(*arguments), cwd=cluster.folder, env=environment(), text=True,
                              check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    assert "etcdctl version: 3.4" in run(member.url, "version")
    for number, endpoints in enumerate((member.url, member.address, f"unix://{path}",
                                        "unix://local:1", f"{member.url},{cluster.proxy().url}")):
        key = f"key{number}"
        assert run(endpoints, "put", key, "v") == "OK\n"
        assert run(endpoints, "get", key) == f"{key}\nv\n"
        assert "3.5.16" in run(endpoints, "endpoint", "status")
        assert "is healthy" in run(endpoints, "endpoint", "health")
        assert "Finished defragmenting" in run(endpoints, "defrag")
        assert member.name in run(endpoints, "member", "list")
        assert "granted" in run(endpoints, "lease", "grant", "60")
        run(endpoints, "endpoint", "hashkv")
        run(endpoints, "alarm", "list")
        watch = cluster.spawn(key, *command(endpoints, "watch", key, "--rev=1"))
        watch.wait_for_log(f"PUT\n{key}\nv")
    assert "Snapshot saved" in run(member.url, "snapshot", "save", "backup")
    assert "protocol error" not in member.log()


def test_kube_apiserver_1_23(make_cluster):
    cluster = make_cluster()
    port, token = free_port(), secrets.token_hex(16)
    _, *flags = kube_apiserver.prepare(cluster.folder, port, token)
    cluster.spawn("kube", "kube-apiserver-1.23", *flags,
                  f"--etcd-servers={cluster.members[0].url},{cluster.proxy().url}")

    def call(method, path, body=None):
        context = ssl.create_default_context(cafile=cluster.folder / "apiserver.crt")
        connection = http.client.HTTPSConnection(HOST, port, context=context, timeout=TIMEOUT)
        connection.request(method, path, body and json.dumps(body),
                           {"Authorization": f"Bearer {token}", "Connection": "close",
                            "Content-Type": "application/json"})
        return connection.getresponse()

    wait_for(lambda: call("GET", "/readyz").status == 200 and
             call("GET", "/api/v1/namespaces/default").status == 200, "kube-apiserver", 180, 0.2)
    assert json.load(call("GET", "/version"))["minor"].startswith("23")
    watch = call("GET", f"{MAPS}?watch=1")
    assert call("POST", MAPS, {"metadata": {"name": "colour"}}).status == 201
    assert json.loads(watch.readline())["object"]["metadata"]["name"] == "colour"
    key = "/registry/configmaps/default/colour"
    assert cluster.members[0].http("GET", f"/v1/kv/{key}").status == 200
    assert call("DELETE", f"{MAPS}/colour").status == 200
    assert json.loads(watch.readline())["type"] == "DELETED"
