"""A watch's progress never names a revision below the one before its start."""

import json

import pytest
from harness import b64


@pytest.fixture(params=["member", "proxy"])
def node(request, make_cluster):
    cluster = make_cluster(1)
    return cluster.members[0] if request.param == "member" else cluster.proxy()


def progress_of_a_watch(node, start, then):
    """The revision in the first progress reply, for which it asks before `then` runs."""
    connection = node.connect()
    try:
        create = {"create_request": {"key": b64("watched"), "start_revision": start}}
        connection.request("POST", "/v3/watch", json.dumps(create) + ' {"progress_request": {}}')
        stream = connection.getresponse()
        assert json.loads(stream.readline())["result"]["created"]
        then()
        return int(json.loads(stream.readline())["result"]["header"]["revision"])
    finally:
        connection.close()


def test_the_reply_waits_for_a_future_start_revision(node):
    start = node.put("other", "") + 4
    assert progress_of_a_watch(node, start, lambda: [node.put("other", "") for _ in range(3)]) == \
        start - 1


def test_the_reply_waits_for_a_lagging_member(make_cluster):
    cluster = make_cluster(3, relayed=True)
    leader = cluster.leader()
    lagging = cluster.others(leader)[0]
    lagging.relay.bytes_per_second = 100_000
    for i in range(6):
        leader.put(f"data/{i}", "v" * 500_000)
    seen = leader.put("watched", "")

    def speed_up():
        lagging.relay.bytes_per_second = None
    assert progress_of_a_watch(lagging, seen + 1, speed_up) == seen


def test_a_long_poll_from_the_future_does_not_send_its_client_back(node):
    reply = node.http("GET", "/v1/watch/watched?once&wait=100ms&from=1001")
    assert reply.json == {"type": "progress", "revision": 1000}
