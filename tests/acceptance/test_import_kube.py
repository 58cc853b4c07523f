"""One kube-apiserver process moves from etcd to Holdfast, and back to another etcd."""

import contextlib
import http.client
import json
import secrets
import ssl
import threading

import pytest

import harness
from harness import defer, kube_apiserver, wait_for
from harness.etcd import etcdctl, start_import_etcd
from harness.imports import EVERYTHING, contents, follow, revision, run_import
from harness.relay import Balancer

MAPS = "/api/v1/namespaces/default/configmaps"


class Switch(Balancer):
    """Stands for the load balancer or the DNS name through which clients reach their store."""

    def point_at(self, node):
        """Cuts every connection. With None, it leads nowhere."""
        self.cut()
        if node:
            self.ports = [node.port]
            self.heal()


class ApiServer:
    def __init__(self, cluster, store):
        self.port, self.token = harness.free_port(), secrets.token_hex()
        self.folder = cluster.folder
        command = kube_apiserver.prepare(self.folder, self.port, self.token)
        self.process = cluster.spawn("kube-apiserver", *command,
                                     "--etcd-servers", f"http://{store}")

    def wait_ready(self):
        wait_for(lambda: self.open("GET", "/readyz").status == 200 and
                 self.open("GET", "/api/v1/namespaces/default").status == 200,
                 "the apiserver to be ready", seconds=240)

    def open(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        connection = http.client.HTTPSConnection(harness.HOST, self.port, context=context,
                                                 timeout=240)
        connection.request(method, path, body and json.dumps(body),
                           {"Authorization": f"Bearer {self.token}", "Connection": "close",
                            "Content-Type": "application/json"})
        return connection.getresponse()

    def call(self, method, path, body=None):
        answer = self.open(method, path, body)
        assert answer.status < 300, answer.read()
        return json.load(answer)

    def maps(self):
        return {item["metadata"]["name"]: item for item in self.call("GET", MAPS)["items"]}


class Writer:
    """Creates config maps all the while, and notes the versions of those that were acknowledged."""

    def __init__(self, server):
        self.server, self.versions, self._ended = server, {}, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        while not self._ended.wait(0.05):
            with contextlib.suppress(OSError, http.client.HTTPException):
                answer = self.server.open("POST", MAPS, {"metadata": {"generateName": "load-"}})
                if answer.status == 201:
                    made = json.load(answer)["metadata"]
                    self.versions[made["name"]] = int(made["resourceVersion"])

    def wait_for_more(self):
        wanted = len(self.versions) + 5
        wait_for(lambda: len(self.versions) >= wanted, "more writes", seconds=240)

    def stop(self):
        self._ended.set()
        self._thread.join()


def cut_over(switch, source, target, *flags):
    switch.point_at(None)
    # A write that was on its way may yet land, and then the cut-over says to try again.
    results = []

    def settled():
        results.append(run_import(source, target, "--cut-over", *flags, check=False))
        return results[-1].returncode != 4
    wait_for(settled, "the source to be left alone")
    assert results[-1].returncode == 0, results[-1].stderr


@pytest.mark.long
def test_the_apiserver_carries_on_without_a_restart(make_cluster):
    cluster = make_cluster(3)
    member, etcd, switch = cluster.members[0], start_import_etcd(cluster), Switch()
    defer(switch.close)
    switch.point_at(etcd)
    kube = ApiServer(cluster, switch.address)
    kube.wait_ready()
    old = kube.call("POST", MAPS, {"metadata": {"name": "old"}, "data": {"store": "etcd"}})
    # Events are the objects that Kubernetes keeps on leases.
    kube.call("POST", "/api/v1/namespaces/default/events",
              {"metadata": {"name": "leased"}, "involvedObject": {"namespace": "default"}})
    since = old["metadata"]["resourceVersion"]
    watch = kube.open("GET", f"{MAPS}?watch=1&resourceVersion={since}")
    writer = Writer(kube)
    defer(writer.stop)

    follow(cluster, etcd, cluster)
    writer.wait_for_more()
    cut_over(switch, etcd, cluster)
    assert contents(member) == contents(etcd)
    assert any("lease" in kv for kv in contents(member))
    etcd.kill()
    switch.point_at(member)
    writer.wait_for_more()

    # The version that was read from etcd still names the object, and only once.
    assert kube.call("GET", f"{MAPS}/old") == old
    old["data"]["store"] = "holdfast"
    kube.call("PUT", f"{MAPS}/old", old)
    assert kube.open("PUT", f"{MAPS}/old", old).status == 409
    # The watch that was opened on etcd has not had to list again, and has missed nothing.
    acknowledged, seen = dict(writer.versions), {}
    while not acknowledged.keys() <= seen.keys():
        event = json.loads(watch.readline())
        assert event["type"] != "ERROR", event
        about = event["object"]["metadata"]
        seen[about["name"]] = int(about["resourceVersion"])
    assert {name: seen[name] for name in acknowledged} == acknowledged

    again = start_import_etcd(cluster, bump=1_000_000_000)
    follow(cluster, member, again, "--into-etcd")
    writer.wait_for_more()
    cut_over(switch, member, again, "--into-etcd")
    for each in cluster.members:
        each.kill()
    switch.point_at(again)
    writer.wait_for_more()
    writer.stop()
    versions = list(writer.versions.values())
    assert versions == sorted(versions)
    wait_for(lambda: kube.open("GET", MAPS).status == 200 and
             writer.versions.keys() <= kube.maps().keys(), "every acknowledged write")
    assert kube.maps()["old"]["data"] == {"store": "holdfast"}
    assert kube.process.running()


@pytest.mark.long
def test_the_apiserver_carries_on_from_a_snapshot_of_its_etcd(make_cluster):
    cluster = make_cluster(3, start=False)
    member, etcd, switch = cluster.members[0], start_import_etcd(cluster), Switch()
    defer(switch.close)
    switch.point_at(etcd)
    kube = ApiServer(cluster, switch.address)
    kube.wait_ready()
    etcd.v3("kv/compaction", {"revision": revision(etcd)})
    old = kube.call("POST", MAPS, {"metadata": {"name": "old"}, "data": {"store": "etcd"}})
    kube.call("POST", "/api/v1/namespaces/default/events",
              {"metadata": {"name": "leased"}, "involvedObject": {"namespace": "default"}})
    watch = kube.open("GET", f"{MAPS}?watch=1&resourceVersion={old['metadata']['resourceVersion']}")

    switch.point_at(None)
    file = cluster.folder / "kube.db"
    etcdctl(etcd, "snapshot", "save", file)
    harness.holdfast("snapshot", "restore", file, "--data-dir", member.data_dir)
    cluster.start()
    saved = etcd.v3("kv/range", {**EVERYTHING, "revision": revision(member)})
    assert contents(member) == saved["kvs"]
    assert any("lease" in kv for kv in contents(member))
    etcd.kill()
    switch.point_at(member)

    wait_for(lambda: kube.open("GET", f"{MAPS}/old").status == 200, "the apiserver", seconds=240)
    assert kube.call("GET", f"{MAPS}/old") == old
    old["data"]["store"] = "holdfast"
    changed = kube.call("PUT", f"{MAPS}/old", old)
    assert kube.open("PUT", f"{MAPS}/old", old).status == 409
    # The watch that was opened on etcd goes on, without listing again.
    while (event := json.loads(watch.readline()))["object"] != changed:
        assert event["type"] != "ERROR", event
    kube.process.restart()
    kube.wait_ready()
    assert kube.maps()["old"]["data"] == {"store": "holdfast"}
