"""v2's clients, and scripted requests, get from a member and a proxy what they get from etcd."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import etcd
import pytest

import harness
from harness import defer
from harness.etcd import QUICK, start_etcd
from harness.sockets import Raw

JSON = {"Content-Type": "application/json"}


def masked(text):
    """Without the ids, ports, indexes and times that differ between servers."""
    text = re.sub(r"\b[0-9a-f]{12,16}\b", "ID", text)
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\d{2,}|(?<=[Ii]ndex\":)\d|(?<=\[)\d(?=\])", "N", text)


@pytest.fixture
def servers(make_cluster):
    """An etcd, and our `nodes`: a member and a proxy."""
    cluster, port = make_cluster(1, ["--enable-v2"]), harness.free_port()
    real = start_etcd(cluster, *QUICK, "--enable-v2", name="m1-etcd").wait_ready()
    proxy = cluster.proxy("--enable-v2", "--advertise-client-urls",
                          f"http://{harness.HOST}:{port}", port=port)
    for _ in range(10):  # masked() hides only indexes of two digits or more.
        for node in real, proxy:
            node.http("PUT", "/v2/keys/filler")
    return SimpleNamespace(etcd=real, member=cluster.members[0], nodes=[cluster.members[0], proxy])


def on_each(servers, scenario):
    """Runs scenario(node, directory) on etcd and on ours, side by side. All must agree."""
    nodes = [servers.etcd, *servers.nodes]
    with ThreadPoolExecutor(len(nodes)) as pool:
        results = pool.map(lambda node: scenario(node, f"/{scenario.__name__}-{node.name}"), nodes)
        theirs, *ours = (masked(json.dumps(result, indent=1).replace(node.name, "NAME"))
                         for node, result in zip(nodes, results))
    for answer in ours:
        assert answer == theirs
    return theirs


def etcdctl(node, *arguments):
    result = subprocess.run(["etcdctl", "--endpoints", node.url, "--timeout", "30s",
                             "--total-timeout", "30s", *arguments],
                            env=harness.environment(ETCDCTL_API="2"), capture_output=True,
                            text=True, timeout=harness.TIMEOUT, check=False)
    return result.returncode, result.stdout, result.stderr


def test_etcdctl_keys(servers):
    def ctl(node, top):
        commands = ("set @/a 1", "get @/a", "mk @/a 2", "update @/a 2", "update @/none 2",
                    "set @/a 3 --swap-with-value 1", "set @/a 3 --swap-with-value 2",
                    "mkdir @/d", "mkdir @/d", "setdir @/e", "get @/d", "set @/_hidden h",
                    "mk --in-order @/d job", "set @/t v --ttl 600", "ls @ --sort -p",
                    "ls @ --sort --recursive", "rmdir @/d", "rmdir @/e", "rm @/d",
                    "rm @/a --with-value 1", "rm @/a --with-value 3", "get --quorum @/a",
                    "watch --recursive --after-index 1 @/t", "rm --recursive @", "ls @")
        return [(line, etcdctl(node, *line.replace("@", top).split()))
                for line in commands]

    assert "Compare failed ([1 != 2])" in on_each(servers, ctl)


def test_etcdctl_sets_a_directorys_ttl(servers):
    for node in servers.nodes:
        top = f"/updatedir-{node.name}"
        assert etcdctl(node, "set", f"{top}/a", "1")[0] == 0
        assert etcdctl(node, "updatedir", top, "--ttl", "1")[0] == 0
        harness.wait_for(lambda: node.get(f"{top}/a") is None)


def test_etcdctl_cluster_health_and_members(servers):
    def health(node, _):
        code, listing, _ = etcdctl(node, "member", "list")
        # A proxy that lists itself has no peer URLs.
        return etcdctl(node, "cluster-health"), code, re.sub(r"peerURLs=\S*", "", listing)

    assert "cluster is healthy" in on_each(servers, health)


def test_cluster_health_finds_a_dead_member_through_a_proxy(make_cluster):
    cluster = make_cluster(3, ["--enable-v2"])
    proxy = cluster.proxy("--enable-v2")
    leader = cluster.leader()
    assert re.search(f"name={leader.name} .* isLeader=true", etcdctl(proxy, "member", "list")[1])
    states = [member.http("GET", "/v2/stats/self").json for member in cluster.members]
    assert [state["name"] for state in states if state["state"] == "StateLeader"] == [leader.name]
    assert etcdctl(proxy, "cluster-health")[0] == 0
    leader.kill()
    harness.wait_for(lambda: "cluster is degraded" in etcdctl(proxy, "cluster-health")[1])


def test_members_are_added_changed_and_removed(make_cluster):
    cluster = make_cluster(1, ["--enable-v2"])
    for node in cluster.members[0], cluster.proxy("--enable-v2"):
        code, out, error = etcdctl(node, "--no-sync", "member", "add", "m2",
                                   cluster.new_url())
        assert code == 0, error
        added, url = re.search(r"with ID (\w+)", out)[1], cluster.new_url()
        assert etcdctl(node, "--no-sync", "member", "update", added, url)[0] == 0
        assert (f"{added}[unstarted]: peerURLs={url}"
                in etcdctl(node, "--no-sync", "member", "list")[1])
        again = node.http("POST", "/v2/members", json.dumps({"peerURLs": [url]}), JSON)
        assert again.status == 409
        assert etcdctl(node, "--no-sync", "member", "remove", added)[0] == 0


def test_scripted_requests(servers):
    def script(node, top):
        requests = ("GET machines", "POST machines", "DELETE members", "DELETE members/zz",
                    "DELETE members/12", "GET members/x", "POST members", "GET stats/leader",
                    "PATCH keys@", "PUT keys@/k?value=a;b", "PUT keys@/k?value=a+b%2B",
                    "HEAD keys@/k", "HEAD keys@/none", "PUT keys@/k?wait=true",
                    "PUT keys@/k?value=%ff", "GET keys@/k/", "PUT keys@/k?refresh=true&ttl=600")
        answers = []
        for method, path in map(str.split, requests):
            reply = node.http(method, "/v2/" + path.replace("@", top))
            is_json = reply.text.startswith("{")
            answers.append([method, path, reply.status, reply.headers["Content-Type"],
                            sorted(reply.json.items()) if is_json else reply.text])
            if "keys" in path and reply.status < 300:
                answers.append(sorted(name for name in reply.headers if name.startswith("X-")))
        return answers

    assert "X-Raft-Term" in on_each(servers, script)


def test_expiry_events(servers):
    def expiry(node, top):
        events = Raw.get(node, f"/v2/keys{top}?wait=true&stream=true&recursive=true")
        seen = []
        for writes in (["file?value=v&ttl=1"], ["dir?dir=true&ttl=4", "dir/_hidden?value=v"]):
            for write in writes:
                node.http("PUT", f"/v2/keys{top}/{write}")
            seen += [events.line(), events.line()]
            # etcd counts on below zero.
            seen[-1]["prevNode"].pop("ttl", None)
            seen[-2]["node"].pop("ttl")
        return seen, node.http("GET", f"/v2/keys{top}").json

    assert on_each(servers, expiry).count('"expire"') == 2


def test_python_etcd(servers):
    def outcome(call):
        try:
            result = call()
        except etcd.EtcdException as error:
            return type(error).__name__
        return [result.action, result.newKey, result.dir, result.ttl is not None,
                sorted((leaf.key, leaf.value) for leaf in result.leaves)]

    def python(node, top):
        client = etcd.Client(port=node.port, allow_reconnect=True)
        defer(client.http.clear)
        first = client.write(f"{top}/a", "ü", ttl=600)
        calls = (lambda: client.read(f"{top}/a"), lambda: client.refresh(f"{top}/a", 900),
                 lambda: client.write(f"{top}/a", "x", prevExist=False),
                 lambda: client.test_and_set(f"{top}/a", "2", "other"),
                 lambda: client.test_and_set(f"{top}/a", "2", "ü"),
                 lambda: client.update(first), lambda: client.update(client.read(f"{top}/a")),
                 lambda: client.watch(f"{top}/a", index=first.modifiedIndex + 1),
                 lambda: client.write(f"{top}/q", "job", append=True),
                 lambda: client.write(f"{top}/a/b", "x"), lambda: client.write(top, "x"),
                 lambda: client.read(top, recursive=True), lambda: client.delete(top, dir=True),
                 lambda: client.delete(f"{top}/a", prevValue="2"),
                 lambda: client.watch(f"{top}/quiet", timeout=0.2),
                 lambda: client.delete(top, recursive=True), lambda: client.read(top))
        return ([outcome(call) for call in calls], client.machines, client.leader["name"],
                len(client.members), sorted(client.stats.keys() & {"id", "name", "state"}))

    assert "EtcdWatchTimedOut" in on_each(servers, python)


def test_python_etcds_lock_has_one_holder_at_a_time(servers):
    def count(node):
        client = etcd.Client(port=node.port)
        for _ in range(3):
            with etcd.Lock(client, "counter"):
                client.write("/counter", int(client.read("/counter", quorum=True).value) + 1)
        client.http.clear()

    servers.member.put("/counter", "0")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, servers.nodes * 3))
    assert servers.member.get("/counter") == "18"
