"""Sequences for /v2/keys.

The two servers count indexes differently, so each index is compared as the number of the write that
it belongs to. TTLs are long and in hundreds, so nothing expires.
"""

import bisect
import json
import re
from urllib.parse import quote, urlencode

FLAGS = ("--enable-v2",)
NAMES = ("a", "a", "a", "b", "b", "a-b", "_h", "é x")
VALUES = ("x", "y", "y", "", "a b&c=d;\"<\n", "ü")
IN_ORDER = "NEWEST"  # As a path: the last in-order key that was made.
LAST_VALUE = "end"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
BAD_FIELDS = ({"ttl": "-1"}, {"ttl": "1.5"}, {"ttl": ""}, {"prevIndex": "x"}, {"prevIndex": ""},
              {"prevIndex": "0"}, {"prevValue": ""}, {"prevExist": "maybe"}, {"prevExist": "T"},
              {"dir": "yes"}, {"dir": "1"}, {"recursive": ""}, {"waitIndex": "-1"}, {"quorum": "2"},
              {"refresh": "true"}, {"refresh": "no"}, {"sorted": "x"}, {"stream": "x"},
              {"noValueOnSuccess": "x"}, {"unknown": "x"})


def random_path(random):
    depth = random.choice((0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4))
    return "/" + "/".join(random.choice(NAMES) for _ in range(depth))


def random_fields(random, method):
    def maybe(chance, **fields):
        return fields if random.random() < chance else {}

    compare = {**maybe(0.15, prevValue=random.choice(VALUES[:3])),
               **maybe(0.15, prevIndex=random.choice(("@current", "@current", "@2")))}
    if method == "GET":
        return {"sorted": "true", **maybe(0.5, recursive="true"), **maybe(0.3, quorum="true")}
    if method == "DELETE":
        return {**compare, **maybe(0.3, dir="true"), **maybe(0.25, recursive="true")}
    ttl = {"ttl": random.randint(10, 20) * 100}
    content = maybe(0.12, refresh="true", **ttl) or {"value": random.choice(VALUES),
                                                     **maybe(0.3, **ttl)}
    return {**content, **compare, **maybe(0.15, dir="true"), **maybe(0.05, noValueOnSuccess="true"),
            **maybe(0.3, prevExist=random.choice(("true", "false")))}


def sequence(random, length):
    steps = []
    for _ in range(length):
        method = random.choices(("PUT", "GET", "DELETE", "POST", "wait"), (45, 22, 20, 7, 6))[0]
        path = random_path(random)
        if method == "wait":
            steps.append({"do": random.choice(("stream", "replay")), "path": path,
                          "recursive": random.random() < 0.6, "back": random.randint(0, 10)})
            continue
        fields = random_fields(random, method)
        if random.random() < 0.06:
            fields |= random.choice(BAD_FIELDS)
        if random.random() < 0.05:
            path = IN_ORDER
        elif path != "/" and random.random() < 0.1:
            path += "/"
        steps.append({"do": method, "path": path, "fields": fields,
                      "form": method in ("PUT", "POST") and random.random() < 0.7})
    return steps


def url(path, fields=None):
    return f"/v2/keys{quote(path)}?{urlencode(fields or {})}"


def is_below(path, directory):
    return path.startswith(directory.rstrip("/") + "/")


class Player:
    def __init__(self, node):
        self.node = node
        self.connection = node.connect()
        self.indexes = []  # Of each write that succeeded.
        self.in_order = {}  # The number of the write that made each name.
        self.newest = "/none"
        self.streams, self.replays = [], []

    def close(self):
        for connection in (self.connection, *(stream[1] for stream in self.streams)):
            connection.close()

    def play(self, step):
        if step["do"] == "end":
            return self.finish()
        if step["do"] == "replay":
            return self.replays.append((step, self.index_before(step["back"])))
        if step["do"] == "stream":
            connection = self.node.connect()
            connection.request("GET", url(step["path"], {"wait": "true", "stream": "true",
                                                         "recursive": step["recursive"]}))
            self.streams.append((step, connection, connection.getresponse()))
            return self.streams[-1][2].status
        return self.request(step)

    def send(self, method, path, fields=None, form=False):
        if form:
            self.connection.request(method, url(path), urlencode(fields), FORM)
        else:
            self.connection.request(method, url(path, fields))
        response = self.connection.getresponse()
        body = json.loads(response.read())
        if method != "GET" and response.status < 300:
            self.indexes.append(int(response.headers["X-Etcd-Index"]))
        return response, body

    def index_before(self, back):
        return self.indexes[max(-len(self.indexes), -1 - back)] if self.indexes else 10 ** 6

    def request(self, step):
        method, fields = step["do"], dict(step["fields"])
        path = self.newest if step["path"] == IN_ORDER else step["path"]
        present = self.send("GET", path)[1].get("node", {})
        if method == "PUT" and present.get("dir") and fields.get("prevExist") in ("true", "T"):
            fields["value"] = "x"  # Without one, etcd 3.5 fails where earlier ones set the TTL.
        if fields.get("prevIndex") == "@current":
            fields["prevIndex"] = present.get("modifiedIndex", 10 ** 6)
        elif fields.get("prevIndex") == "@2":
            fields["prevIndex"] = self.index_before(2)
        if method == "POST" and fields.get("noValueOnSuccess") == "true":
            del fields["noValueOnSuccess"]  # The new name is needed.
        response, body = self.send(method, path, fields, step["form"])
        if method == "POST" and response.status == 201:
            self.newest = body["node"]["key"]
            self.in_order[self.newest[-20:]] = len(self.indexes)
        return {"status": response.status, "type": response.headers["Content-Type"],
                "X-Etcd-Index": self.normal(int(response.headers["X-Etcd-Index"]), "index"),
                "body": self.normal(body)}

    def normal(self, value, field=""):
        if isinstance(value, dict):
            return {name: self.normal(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.normal(item) for item in value]
        if field == "index":
            return f"after write {bisect.bisect_right(self.indexes, value)}"
        if field in ("modifiedIndex", "createdIndex"):
            return f"write {self.indexes.index(value) + 1}" if value in self.indexes else "unknown"
        if field == "cause" and value.startswith("["):
            return re.sub(r"\d+", lambda match: self.normal(int(match[0]), "createdIndex"), value)
        if field in ("key", "cause"):
            return re.sub(r"\d{20}", lambda match: f"#{self.in_order.get(match[0])}", value)
        if field == "expiration":
            return bool(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", value))
        return -(-value // 100) * 100 if field == "ttl" else value

    def finish(self):
        """Gives each watched path a last event, and returns what came before it."""
        watched = [step for step, *_ in (*self.streams, *self.replays)]
        for path in sorted({step["path"] for step in watched}):
            names = path.split("/")
            self.send("DELETE", "/" + (names[1] or LAST_VALUE), {"recursive": "true"})
            self.send("PUT", path if path != "/" else "/" + LAST_VALUE, {"value": LAST_VALUE})
        # Nothing ever happens to the root itself.
        return ([self.streamed(step, response) for step, _, response in self.streams
                 if step["path"] != "/" or step["recursive"]],
                [self.replayed(step, index) for step, index in self.replays
                 if (step["path"] != "/" or step["recursive"]) and index in self.indexes])

    def streamed(self, step, response):
        events = []
        while not events or events[-1]["node"].get("value") != LAST_VALUE:
            event = self.normal(json.loads(response.readline()))
            if events[-1:] != [event]:  # etcd tells a stream of a delete twice.
                events.append(event)
        return step, events

    def replayed(self, step, index):
        """The first event from that index on, of those that a live watch gets too.

        From its history, etcd also gives hidden keys, and removals of directories above the path
        that did not hold it.
        """
        path = step["path"]
        while True:
            event = self.send("GET", path, {"wait": "true", "waitIndex": index,
                                            "recursive": step["recursive"]})[1]
            key = event["node"]["key"]
            if key == path or is_below(key, path) and "/_" not in key[len(path.rstrip("/")):]:
                return step, self.normal(event)
            index = event["node"]["modifiedIndex"] + 1
