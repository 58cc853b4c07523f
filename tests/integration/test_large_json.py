"""Answers that the JSON gateway encodes over several turns of its loop."""

import json

from harness import b64
from harness.sockets import Http2, Raw

EVERYTHING = {"key": b64("k"), "range_end": b64("l")}


def test_a_large_answer_is_whole_on_every_protocol_and_a_leaver_does_no_harm(make_cluster):
    node = make_cluster().members[0]
    values = [b64(f"{i:03}" * (1000 if i != 150 else 200_000)) for i in range(300)]
    puts = [{"request_put": {"key": b64(f"k{i:03}"), "value": value}}
            for i, value in enumerate(values)]
    for start in range(0, 300, 100):
        node.v3("kv/txn", {"success": puts[start:start + 100]})
    body = json.dumps(EVERYTHING)
    request = f"POST /v3/kv/range HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    Raw(node, request).close()

    reply = node.http("POST", "/v3/kv/range", body)
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert [kv["value"] for kv in reply.json["kvs"]] == values
    assert reply.json["count"] == "300"
    txn = node.v3("kv/txn", {"success": [{"request_range": EVERYTHING}] * 2})
    assert [each["response_range"]["kvs"] for each in txn["responses"]] == [reply.json["kvs"]] * 2

    old = Raw(node, request)
    assert (old.head(), old.file.read()) == (200, reply.body)
    client = Http2(node)
    number = client.open("/v3/kv/range", body.encode(), content_type="application/json")
    client.widen(number)
    assert client.finish(number).data == reply.body
