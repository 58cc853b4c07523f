"""A Range too large to hold, which leaves a member and crosses a proxy in parts."""

import json
import time

import harness
from harness import b64
from sockets import Http2, Raw, framed, peak_memory, proto

KEYS, VALUE_BYTES = 400, 300_000
ANSWER_BYTES = KEYS * VALUE_BYTES
BODY = json.dumps({"key": b64("k"), "range_end": b64("l")})
REQUEST = f"POST /v3/kv/range HTTP/1.0\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}"


def value(number):
    return f"{number:03}" * (VALUE_BYTES // 3)


class LargeRangeTest(harness.TestCase):
    def setUp(self):
        cluster = self.cluster()
        self.member, self.proxy = cluster.members[0], cluster.proxy()
        for number in range(KEYS):
            self.member.http("PUT", f"/v1/kv/k{number:03}", value(number))

    def begin_json(self, node):
        raw = Raw(self, node, REQUEST)
        self.assertEqual(raw.head(), 200)
        return raw

    def test_no_node_holds_it_and_a_slow_reader_outlasts_the_default_timeout(self):
        nodes = (self.member, self.proxy)
        for node in nodes:
            with open(f"/proc/{node.process.pid}/clear_refs", "w") as peak:
                peak.write("5")
        before = [peak_memory(node) for node in nodes]
        slow = [self.begin_json(node) for node in nodes]
        time.sleep(7.5)
        for raw in slow:
            answer = json.load(raw.file)
            self.assertEqual(answer["count"], str(KEYS))
            self.assertTrue([kv["value"] for kv in answer["kvs"]]
                            == [b64(value(number)) for number in range(KEYS)])

        answers = []
        for node in nodes:
            client = Http2(self, node)
            number = client.open("/etcdserverpb.KV/Range", framed(proto(1, b"k") + proto(2, b"l")))
            client.widen(number)
            answers.append(client.finish(number))
        self.assertEqual([answer.code for answer in answers], [0, 0])
        self.assertGreater(len(answers[0].data), ANSWER_BYTES)
        self.assertTrue(answers[0].data == answers[1].data)

        self.assertLess(peak_memory(self.member) - before[0], ANSWER_BYTES / 2)
        # gRPC reads ahead by its window, which it widens to tens of megabytes on a busy host.
        self.assertLess(peak_memory(self.proxy) - before[1], ANSWER_BYTES)

    def test_json_that_is_cut_short_cannot_be_parsed_and_ends_with_the_cause(self):
        raw = self.begin_json(self.proxy)
        self.member.kill()
        harness.wait_for(lambda: self.proxy.http("GET", "/readyz").status != 200, "an outage")
        body = raw.file.read()
        self.assertRaises(ValueError, json.loads, body)
        self.assertEqual(json.loads(body.rsplit(b"\n", 1)[1])["code"], 14)
