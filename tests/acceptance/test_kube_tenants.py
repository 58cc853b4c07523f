"""Two kube-apiservers, as jailed tenants with certificates, share a TLS cluster through a proxy."""

import http.client
import json
import secrets
import ssl

import pytest

import harness
from harness import kube_apiserver

MAPS = "/api/v1/namespaces/default/configmaps"


class ApiServer:
    """Both keep their state under /registry, as Kubernetes does by default."""

    def __init__(self, cluster, proxy, name):
        self.cluster, self.proxy, self.name = cluster, proxy, name
        self.port, self.token = harness.free_port(), secrets.token_hex(16)
        self.folder = cluster.folder / f"kube-{name}"
        self.folder.mkdir()
        self.command = kube_apiserver.prepare(self.folder, self.port, self.token)
        self.certificate = cluster.authority.issue(name)
        self.tls = cluster.authority.context(name)
        cluster.members[0].cli("tenant", "add", name, "--prefix", f"/{name}/", "--jail")
        cluster.members[0].cli("auth", "allow-proxy", proxy.name, name)
        self.process = None

    def start(self, compaction_interval):
        if self.process:
            self.process.kill()
        self.process = self.cluster.spawn(
            f"kube-{self.name}", *self.command, "--etcd-servers", self.proxy.url,
            "--etcd-cafile", self.cluster.authority.ca,
            "--etcd-certfile", f"{self.certificate}.crt",
            "--etcd-keyfile", f"{self.certificate}.key",
            "--etcd-compaction-interval", compaction_interval)

    def wait_ready(self):
        harness.wait_for(lambda: self.open("GET", "/readyz").status == 200 and
                         self.open("GET", "/api/v1/namespaces/default").status == 200,
                         f"{self.name} to be ready", seconds=180)

    def open(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        connection = http.client.HTTPSConnection(harness.HOST, self.port, context=context,
                                                 timeout=harness.TIMEOUT)
        connection.request(method, path, body and json.dumps(body),
                           {"Authorization": f"Bearer {self.token}", "Connection": "close",
                            "Content-Type": "application/json"})
        return connection.getresponse()

    def add(self, name):
        """Returns the new config map's resource version."""
        answer = self.open("POST", MAPS, {"metadata": {"name": name}, "data": {"by": self.name}})
        assert answer.status == 201, answer.read()
        return json.load(answer)["metadata"]["resourceVersion"]

    def maps(self):
        return {item["metadata"]["name"]: item["data"]["by"]
                for item in json.load(self.open("GET", MAPS))["items"]}

    def remembers(self, version):
        """Asks the store itself, as the apiserver might answer from its cache."""
        reply = self.proxy.http("GET", f"/v1/kv//registry/?keys&limit=1&revision={version}",
                                tls=self.tls)
        assert reply.status in (200, 410), reply.text
        return reply.status == 200


@pytest.mark.long
def test_neither_sees_or_disturbs_the_other(make_cluster):
    cluster = make_cluster(3, tls=True)
    cluster.members[0].cli("auth", "init")
    proxy = cluster.proxy()
    east, west = ApiServer(cluster, proxy, "east"), ApiServer(cluster, proxy, "west")
    east.start("2s")
    west.start("0")
    east.wait_ready()
    west.wait_ready()

    west_first, east_first = west.add("same-name"), east.add("same-name")
    watch = east.open("GET", f"{MAPS}?watch=1&resourceVersion={east_first}")
    west.add("only-west")
    east.add("only-east")
    assert east.maps() == {"same-name": "east", "only-east": "east"}
    assert west.maps() == {"same-name": "west", "only-west": "west"}

    harness.wait_for(lambda: not east.remembers(east_first), "east to compact")
    assert west.remembers(west_first)
    exact = f"{MAPS}?resourceVersion={west_first}&resourceVersionMatch=Exact"
    assert len(json.load(west.open("GET", exact))["items"]) == 1

    west.start("2s")
    west.wait_ready()
    harness.wait_for(lambda: not west.remembers(west_first), "west to compact too")
    cluster.leader().kill()
    east_later = east.add("later-east")
    west_later = west.add("later-west")
    harness.wait_for(lambda: not east.remembers(east_later) and not west.remembers(west_later),
                     "both to go on compacting")
    seen = [json.loads(watch.readline())["object"]["metadata"]["name"] for _ in range(2)]
    assert seen == ["only-east", "later-east"]
    assert set(west.maps().values()) == {"west"}

    stored = cluster.leader().http("GET", "/v1/kv/?keys").json["kvs"]
    assert {kv["key"][:6] for kv in stored} == {"/east/", "/west/"}
