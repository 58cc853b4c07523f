"""Random grants and requests against a simple model: nobody sees or changes what it may not.

Each request goes by a random protocol, with a random kind of credentials, to the member or to a
proxy. Every value is unique, so the values in an answer say exactly what it gave away. Set
HOLDFAST_TEST_SEED to try other requests.
"""

import collections
import copy
import json
import os
import random
import re

import harness
from harness import defer
from harness.sockets import Http2, Raw, framed, proto

DENIED = "denied"
FROM_KEY = "\0"
VALUE = re.compile(rb"<\d+>")
# Grants and requests begin and end at these, so they are enough to tell whether one covers another.
NAMES = [a + b for a in ("j/", "t/", "x/") for b in ("", "j/", "t/", "x/")]
TENANTS, JAILED, USERS = {"jailed": "j/", "tenant": "t/"}, "jailed", ("u", "v")

RANGE = {"key": 1, "range_end": 2}
SCHEMA = {
    "request_range": RANGE,
    "request_put": {"key": 1, "value": 2, "prev_kv": 4},
    "request_delete_range": {**RANGE, "prev_kv": 3},
    "request_txn": {"compare": 1, "success": 2, "failure": 3},
    "compare": {"result": 1, "key": 3, "range_end": 64},
    "watch": {"create_request": 1},
    "create_request": {**RANGE, "start_revision": 3},
}
SCHEMA["success"] = SCHEMA["failure"] = {name: i + 1 for i, name in enumerate(list(SCHEMA)[:4])}
ROUTES = {"request_range": ("Range", "range"), "request_put": ("Put", "put"),
          "request_delete_range": ("DeleteRange", "deleterange"), "request_txn": ("Txn", "txn")}


def after(prefix):
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def to_wire(kind, message):
    out = b""
    for name, value in message.items():
        number = SCHEMA[kind][name]
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, int):
                out += varint(number << 3) + varint(item)
            else:
                data = item.encode() if isinstance(item, str) else to_wire(name, item)
                out += varint(number << 3 | 2) + proto(0, data)[1:]
    return out


def to_json(value):
    if isinstance(value, dict):
        return {name: to_json(item) for name, item in value.items()}
    if isinstance(value, list):
        return [to_json(item) for item in value]
    return harness.b64(value) if isinstance(value, str) else value


def from_json(text):
    """The keys and values of an answer in etcd's JSON."""
    return " ".join(map(harness.unb64, re.findall(r'"(?:key|value)":"([^"]*)"', text))).encode()


def to_plain(kind, request):
    """The same operation for /v1/txn, or for a route of its own."""
    if kind == "request_txn":
        def branch(name):
            return [to_plain(*next(iter(op.items()))) for op in request[name]]
        tests = [{**to_plain("request_range", each)["get"], "version": 0,
                  "op": ">" if each["result"] else "="} for each in request["compare"]]
        return {"txn": {"if": tests, "then": branch("success"), "else": branch("failure")}}
    if kind == "request_put":
        return {"put": {"key": request["key"], "value": request["value"]}}
    verb = "get" if kind == "request_range" else "delete"
    return {verb: {"key": request["key"], "prefix": "range_end" in request}}


def holds(span, key):
    end = span.get("range_end")
    if end is None:
        return key == span["key"]
    return span["key"] <= key and (end == FROM_KEY or key < end)


class Model:
    def __init__(self):
        self.keys = {}
        self.grants = {user: {} for user in USERS}
        for name, prefix in TENANTS.items():
            self.grants[name] = {(prefix, after(prefix)): "READWRITE"}
        edges = [edge for name in NAMES for edge in (name, after(name))]
        self.probes = [jail + edge + tail for jail in ("", "j/") for edge in edges
                       for tail in ("", "\0")]

    @staticmethod
    def locate(user, span):
        if user != JAILED:
            return span
        stored = {"key": "j/" + span["key"]}
        if end := span.get("range_end"):
            stored["range_end"] = "j0" if end == FROM_KEY else "j/" + end
        return stored

    def may(self, user, right, span):
        granted = [{"key": key, "range_end": end} for (key, end), kind
                   in self.grants.get(user, {}).items() if right in kind]
        return all(any(holds(grant, key) for grant in granted)
                   for key in self.probes if holds(self.locate(user, span), key))

    def allows(self, user, kind, request):
        if kind == "request_txn":
            return (all(self.may(user, "READ", each) for each in request["compare"]) and
                    all(self.allows(user, *next(iter(op.items())))
                        for op in request["success"] + request["failure"]))
        reads = kind == "request_range" or request.get("prev_kv")
        return ((not reads or self.may(user, "READ", request)) and
                (kind == "request_range" or self.may(user, "WRITE", request)))

    def select(self, user, span, keys):
        return [key for key in keys if holds(self.locate(user, span), key)]

    def run(self, user, kind, request, before):
        """Returns the values that the answer shows."""
        if kind == "request_txn":
            taken = all(bool(self.select(user, each, before)) == bool(each["result"])
                        for each in request["compare"])
            return [value for op in request["success" if taken else "failure"]
                    for value in self.run(user, *next(iter(op.items())), before)]
        found = self.select(user, request, self.keys)
        shown = [self.keys[key] for key in found]
        if kind == "request_put":
            self.keys[self.locate(user, request)["key"]] = request["value"]
        elif kind == "request_delete_range":
            self.keys = {key: value for key, value in self.keys.items() if key not in found}
        return shown if kind == "request_range" or request.get("prev_kv") else []


class Callers:
    """Draws requests and makes them, and keeps the model in step."""

    def __init__(self, cluster):
        self.seed = int(os.environ.get("HOLDFAST_TEST_SEED", 1))
        self.random, self.model, self.values = random.Random(self.seed), Model(), 0
        self.member = cluster.members[0]
        self.nodes = [self.member, cluster.proxy("--client-cert-optional")]
        self.member.cli("auth", "init")
        self.member.cli("auth", "allow-proxy", self.nodes[1].name, "*")
        for user in USERS:
            self.member.v3("auth/user/add", {"name": user, "password": user})
            self.member.v3("auth/role/add", {"name": user})
            self.member.v3("auth/user/grant", {"user": user, "role": user})
        for name, prefix in TENANTS.items():
            settings = {"prefix": prefix, "jail": name == JAILED, "password": name}
            added = self.member.http("PUT", f"/v1/tenants/{name}", json.dumps(settings))
            assert added.status < 300
        self.tokens, self.contexts, self.links = {}, {None: cluster.authority.context()}, {}
        for user in self.model.grants:
            self.tokens[user] = self.member.cli("token", "create", user).stdout.strip()
            cluster.authority.issue(user)
            self.contexts[user] = cluster.authority.context(user)

    def span(self, plain):
        span = {"key": self.random.choice(NAMES)}
        ends = [None, after(span["key"])]
        if not plain:
            ends.append(self.random.choice([FROM_KEY, *(n for n in NAMES if n > span["key"])]))
        end = self.random.choice(ends)
        return {**span, "range_end": end} if end else span

    def draw(self, plain, depth=0):
        """Only the last operation of a branch writes, so no transaction has a duplicate key."""
        kind = self.random.choice([*ROUTES, "request_put"] if depth < 2 else list(ROUTES)[:3])
        previous = {} if plain else {"prev_kv": self.random.random() < 0.4}
        if kind == "request_txn":
            def branch():
                reads = [{"request_range": self.span(plain)}] * (self.random.random() < 0.3)
                return reads + [dict([self.draw(plain, depth + 1)])] * (self.random.random() < 0.7)
            compare = [{**self.span(plain), "result": self.random.randrange(2)}]
            return kind, {"compare": compare * self.random.randrange(2), "success": branch(),
                          "failure": branch()}
        if kind == "request_put":
            self.values += 1
            return kind, {"key": self.random.choice(NAMES), "value": f"<{self.values}>", **previous}
        return kind, {**self.span(plain), **(previous if kind == "request_delete_range" else {})}

    def change_a_grant(self):
        role = self.random.choice([*USERS, *USERS, "tenant"])
        grants = self.model.grants[role]
        if len(grants) > 2:
            key, end = self.random.choice(list(grants))
            del grants[key, end]
            self.member.v3("auth/role/revoke", {"role": role, "key": harness.b64(key),
                                                "range_end": harness.b64(end or "")})
        else:
            span = self.span(False)
            kind = self.random.choice(["READ", "WRITE", "READWRITE", "READWRITE"])
            grants[span["key"], span.get("range_end")] = kind
            self.member.v3("auth/role/grant",
                           {"name": role, "perm": {**to_json(span), "permType": kind}})
        # Creating a watch waits for no barrier, so let the proxy hear of the change first.
        self.nodes[1].get("any", token=self.tokens[JAILED])

    def caller(self, user):
        """A node that shows this user's certificate or another's, and the headers for it."""
        node = copy.copy(self.random.choice(self.nodes))
        way = self.random.choice(["token", "basic", "certificate"]) if user else "certificate"
        certificate = user if way == "certificate" else self.random.choice(list(self.contexts))
        node.tls, node.link = self.contexts[certificate], (node.name, certificate)
        if way == "certificate":
            return node, {}
        return node, {"authorization": f"Bearer {self.tokens[user]}" if way == "token"
                      else "Basic " + harness.b64(f"{user}:{user}")}

    def link(self, kind, node, connect):
        """Users take turns on a connection, so a node must not remember the last one's rights."""
        if (kind, node.link) not in self.links:
            self.links[kind, node.link] = connect()
        return self.links[kind, node.link]

    def http(self, node, method, path, body, headers):
        connection = self.link("http", node, node.connect)
        defer(connection.close)
        connection.request(method, path, body and body.encode(), headers)
        response = connection.getresponse()
        return harness.Reply(response.status, response.headers, response.read())

    def ask(self, protocol, user, kind, request):
        node, headers = self.caller(user)
        method, route = ROUTES[kind]
        if protocol == "grpc":
            link = self.link("grpc", node, lambda: Http2(node))
            link.h2.increment_flow_control_window(4096)
            answer = link.call(f"/etcdserverpb.KV/{method}", framed(to_wire(kind, request)),
                               **headers)
            assert answer.code in ((0, 7) if user else (3,)), answer.headers
            return DENIED if answer.code else bytes(answer.data)
        (verb, op), = to_plain(kind, request).items()
        if protocol == "json":
            call = "POST", f"/v3/kv/{route}", json.dumps(to_json(request))
        elif verb == "txn":
            call = "POST", "/v1/txn", json.dumps(op)
        else:
            path = "/v1/kv/" + op["key"] + "?prefix" * op.get("prefix", 0)
            call = verb.upper(), path, op.get("value")
        reply = self.http(node, *call, headers)
        assert reply.status in ((200, 403, 404) if user else (400, 401)), reply.text
        if reply.status not in (200, 404):
            return DENIED
        return from_json(reply.text) if protocol == "json" else reply.body

    def watch(self, protocol, user, span, revision):
        """The changes of one revision. The watch stays open, which makes a proxy mirror it."""
        node, headers = self.caller(user)
        request = {"create_request": {**span, "start_revision": revision}}
        if protocol == "plain":
            path = f"/v1/watch/{span['key']}?once&from={revision}" + "&prefix" * (len(span) > 1)
            reply = node.http("GET", path, None, headers)
            return reply.body if reply.status == 200 else DENIED
        if protocol == "grpc":
            link = Http2(node)
            stream = link.streams[link.open("/etcdserverpb.Watch/Watch",
                                            framed(to_wire("watch", request)), **headers)]
            link.read_until(lambda: VALUE.search(stream.data) or b"etcdserver" in stream.data)
            return DENIED if b"etcdserver" in stream.data else bytes(stream.data)
        body = json.dumps(to_json(request))
        head = {**headers, "host": "localhost", "content-length": len(body)}
        raw = Raw(node, "POST /v3/watch HTTP/1.1\r\n" +
                  "".join(f"{name}: {value}\r\n" for name, value in head.items()) + "\r\n" + body)
        raw.head()
        return DENIED if raw.line()["result"].get("canceled") else from_json(raw.chunk().decode())

    def step(self, protocol, user):
        """Returns what was asked, what the model expects, and the answer."""
        if self.random.random() < 0.1:
            span = self.span(protocol == "plain")
            self.values += 1
            key, value = self.model.locate(user, span)["key"], f"<{self.values}>"
            self.model.keys[key] = value
            revision = self.member.put(key, value)
            expected = [value] if self.model.may(user, "READ", span) else DENIED
            return ("watch", span), expected, self.watch(protocol, user, span, revision)
        kind, request = self.draw(protocol == "plain")
        allowed = user and self.model.allows(user, kind, request)
        expected = self.model.run(user, kind, request, dict(self.model.keys)) if allowed else DENIED
        return (kind, request), expected, self.ask(protocol, user, kind, request)


def test_every_answer_is_the_models(make_cluster):
    callers = Callers(make_cluster(1, ["--client-cert-optional", "--bcrypt-cost", "4"], tls=True))
    tally = collections.Counter()
    for number in range(600):
        if number % 6 == 0:
            callers.change_a_grant()
        protocol = callers.random.choice(["grpc", "json", "plain"])
        user = callers.random.choice([*callers.model.grants] * 4 + [None])
        asked, expected, answer = callers.step(protocol, user)
        context = f"seed {callers.seed}, step {number}: {user} by {protocol}: {asked}: {answer!r}"
        if DENIED in (answer, expected):
            assert answer == expected, context
        else:
            shown = [each.decode() for each in VALUE.findall(answer)]
            assert sorted(shown) == sorted(expected), context
        tally[protocol, DENIED if expected == DENIED else bool(expected)] += 1
        if number % 10 == 9:
            kvs = callers.member.http("GET", "/v1/kv/?prefix").json["kvs"]
            assert {kv["key"]: kv["value"] for kv in kvs} == callers.model.keys, context
    assert len(tally) == 9, "each protocol must have been refused, and shown values"
