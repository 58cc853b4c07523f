"""Reads that wait for a change, and `holdfast watch` with a command."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import wait_for

WATCHERS = "etcd_debugging_mvcc_watcher_total"


def watchers(node):
    proxied = node.metric("holdfast_proxy_watches")
    return node.metric(WATCHERS) if proxied is None else proxied


def while_waiting(node, read, act):
    """Calls `act` once `read` waits, and returns what both return."""
    wait_for(lambda: watchers(node) == 0)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(read)
        wait_for(lambda: answer.done() or watchers(node) == 1)
        assert not answer.done(), answer.result()
        acted = act()
        return answer.result(), acted


def revision_of(reply):
    return int(reply.headers["Holdfast-Revision"])


def test_a_read_waits_for_a_put_or_a_delete_of_its_own_keys(tenant):
    seen = tenant.put("c/a")
    for options in ("prefix", "prefix&stale", "separator=/", "prefix&max_stale=1h"):
        reply, written = while_waiting(
            tenant.node, lambda: tenant.kv(200, "GET", f"c/?{options}&after={seen}"),
            lambda: [tenant.put("other"), tenant.put("c/a")][1])
        seen = reply.json["revision"]
        assert reply.json["kvs"][0]["mod_revision"] == written == seen
    gone, _ = while_waiting(tenant.node, lambda: tenant.kv(404, "GET", f"c/a?after={seen}"),
                            lambda: [tenant.put("c/ab"), tenant.kv(200, "DELETE", "c/a")])
    back, _ = while_waiting(
        tenant.node, lambda: tenant.kv(200, "GET", f"c/a?raw&after={revision_of(gone)}"),
        lambda: tenant.put("c/a", "back"))
    assert back.text == "back"
    printed, _ = while_waiting(
        tenant.node, lambda: tenant.cli("get", f"{tenant.home}c/a", "--after", revision_of(back)),
        lambda: tenant.put("c/a", "again"))
    assert printed == "again"


def test_what_happened_before_the_request_counts_too(tenant):
    tenant.put("other")
    seen = tenant.put("c/a")
    newest = tenant.put("other")
    for wait in ("0", "50ms"):
        assert revision_of(tenant.kv(304, "GET", f"c/?prefix&after={seen}&wait={wait}")) == newest
    tenant.kv(304, "GET", f"c/?prefix&after={newest + 9}&wait=0&stale")
    for wait in ("0s", "50ms"):
        tenant.cli("ls", f"{tenant.home}c/", "--after", seen, "--wait", wait, code=4)
        assert tenant.cli("get", f"{tenant.home}c/a", "--after", seen - 1, "--wait", wait) == "v"
    assert tenant.kv(200, "GET", "none/?prefix&after=0").json["kvs"] == []
    tenant.kv(200, "DELETE", "c/a")
    for _ in ("with the history", "without it"):
        assert tenant.kv(200, "GET", f"c/?prefix&after={seen}&wait=0").json["kvs"] == []
        listed = tenant.cli("ls", f"{tenant.home}c/", "--after", seen, "-o", "json")
        assert json.loads(listed)["kvs"] == []
        assert tenant.cli("ls", f"{tenant.home}c/", "--after", seen, "--wait", "0s") == ""
        tenant.compact()


def test_mistakes_are_refused_before_the_wait(tenant):
    now = tenant.put("k")
    for query, cause in ((f"after={now + 1}", "future"), (f"after={2**63 - 1}&stale", "future"),
                         ("after=-1", "a revision"), ("wait=1s", "needs after"),
                         (f"after={now}&revision={now}", "past"), (f"after={now}&keys&raw", "raw")):
        assert cause in tenant.kv(400, "GET", f"k?{query}").json["detail"]
    if tenant.home:
        tenant.ask(403, "GET", f"/v1/kv/others/?prefix&after={now}")
    for words in (("get", "k", "--wait", "1s"), ("watch", "k", "true"),
                  ("watch", "--", "k", "true"), ("watch", "k", "--debounce", "1s")):
        tenant.cli(*words, code=2)


def test_a_waiting_read_counts_as_a_watch(tenant):
    tenant.limit(max_watches=1)
    read = f"k?after={tenant.put('k')}"
    woken, _ = while_waiting(tenant.node, lambda: tenant.kv(200, "GET", read),
                             lambda: [tenant.kv(429, "GET", read), tenant.put("k", "new")])
    assert woken.json["value"] == "new"


def test_no_304_covers_a_change(make_cluster):
    cluster = make_cluster(3)
    leader = cluster.leader()
    nodes = (cluster.others(leader)[0], cluster.proxy(), cluster.proxy("--cache-prefix", "c/"))
    changes = [leader.put("c/k", "v")]

    def write():
        for n in range(300):
            changes.append(leader.put("c/k", "v")) if n % 10 == 0 else leader.put("other", "v")

    def poll(node, wait):
        seen, unchanged = changes[0], []
        while not (writer.done() and unchanged):
            acknowledged = changes[-1]
            reply = node.http("GET", f"/v1/kv/c/?prefix&after={seen}&wait={wait}")
            assert reply.status in (200, 304) and revision_of(reply) >= acknowledged, reply.text
            if reply.status == 304:
                unchanged.append(range(seen + 1, revision_of(reply) + 1))
            else:
                assert reply.json["kvs"][0]["mod_revision"] > seen
            seen = revision_of(reply)
        return unchanged

    with ThreadPoolExecutor(7) as pool:
        writer = pool.submit(write)
        for each in [pool.submit(poll, node, wait) for node in nodes for wait in ("0", "3ms")]:
            assert not [change for span in each.result() for change in changes if change in span]
        writer.result()


def test_a_server_that_stops_ends_the_wait(make_cluster):
    member = make_cluster(1).members[0]
    path = f"/v1/kv/k?after={member.put('k', 'v')}"
    reply, code = while_waiting(member, lambda: member.http("GET", path), member.stop)
    assert (reply.status, code) == (503, 0)


def test_changes_during_a_run_cause_one_more_and_a_failed_run_is_repeated(tenant, tmp_path):
    script = ('echo "run $HOLDFAST_WATCH_REVISION"; until [ -e code ]; do sleep 0.01; done; '
              "code=$(cat code); rm code; exit $code")

    def end_run(code):
        (tmp_path / "next").write_text(str(code))
        (tmp_path / "next").rename(tmp_path / "code")

    def runs():
        return [int(line[4:]) for line in watch.log().splitlines() if line.startswith("run ")]

    first = tenant.put("c/0")
    watch = tenant.spawn(tmp_path, harness.PROGRAM, "watch", "--prefix", f"{tenant.home}c/",
                         "--from", first, "--", "sh", "-c", script)
    wait_for(lambda: runs() == [first])
    last = [tenant.put(f"c/{n}") for n in range(30)][-1]
    # A watch that is further behind than the run may report part of the burst first.
    while runs()[-1] != last:
        count = len(runs())
        end_run(0)
        wait_for(lambda: len(runs()) > count)
    assert len(runs()) < 5
    end_run(3)
    wait_for(lambda: runs()[-2:] == [last, last])
    assert "exited with 3" in watch.log()
    assert watch.stop() == 128 + signal.SIGTERM


def test_once_exits_as_the_command_does(tenant):
    watch = ("watch", "--from", tenant.put("-k"))
    key = f"{tenant.home}-k"
    assert "put" in tenant.cli(*watch, "--once", "--", key)
    assert tenant.cli(*watch, "--once", "--", key, "--", "sh", "-c", 'echo "$0"; exit 9',
                      "a  b", code=9) == "a  b\n"
    tenant.cli(*watch, "--", key, "--", "/no/such/program", code=127)


def test_no_change_is_missed_across_a_failover_and_a_compaction(make_cluster):
    cluster = make_cluster(3)
    first = cluster.leader()
    second, third = cluster.others(first)
    endpoints = ",".join(member.url for member in (first, second, third))
    first.put("c/k", "start")
    watch = cluster.spawn("watch", harness.PROGRAM, "watch", "--prefix", "c/", "--initial", "--",
                          "sh", "-c", 'echo "has [$(holdfast get c/ --prefix)]"',
                          env={"HOLDFAST_ENDPOINTS": endpoints})
    watch.wait_for_log("start]")
    watch.pause()
    first.kill()
    wait_for(lambda: second.put("c/k", "failed over"))
    watch.resume()
    watch.wait_for_log("failed over]")

    first.start().wait_ready()
    watch.pause()
    cluster.kill(cluster.members)
    cluster.start()
    assert third.http("DELETE", "/v1/kv/c/k").status == 200
    third.v3("kv/compaction", {"revision": [third.put("other", "v") for _ in range(2)][1]})
    for member in cluster.members:
        member.get("other")  # Each has now applied the compaction.
    seen = len(watch.log())
    watch.resume()
    wait_for(lambda: "has []" in watch.log()[seen:].partition("compacted")[2])
    third.put("c/k", "goes on")
    watch.wait_for_log("goes on]")


def test_waits_at_a_proxy_outlast_its_member(make_cluster):
    cluster = make_cluster(3)
    proxy = cluster.proxy()
    seen = proxy.put("c/k", "start")
    for member in cluster.members:  # One of them is the proxy's.
        def fail_over():
            member.kill()
            return wait_for(lambda: cluster.others(member)[0].put("c/k", member.name))

        def read():
            return wait_for(lambda: proxy.http("GET", f"/v1/kv/c/?prefix&after={seen}").json["kvs"])

        kvs, _ = while_waiting(proxy, read, fail_over)
        assert kvs[0]["value"] == member.name
        member.start().wait_ready()
        seen = proxy.put("other", "v")

    watch = cluster.spawn("watch", harness.PROGRAM, "watch", "--prefix", "c/", "--initial", "--",
                          "sh", "-c", 'echo "has [$(holdfast get c/k)]"',
                          env={"HOLDFAST_ENDPOINTS": proxy.url})
    watch.wait_for_log("has [")
    proxy.kill()
    cluster.members[0].put("c/k", "while it was down")
    proxy.start().wait_ready()
    watch.wait_for_log("has [while it was down]")
