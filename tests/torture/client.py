"""Turns the model's requests into calls on any node, and records them with their outcomes."""

import base64
import http.client
import json
import string
import urllib.parse
from contextlib import closing, suppress
from dataclasses import dataclass
from ssl import SSLContext

from harness.gateway import Gateway, Rejected, Unavailable

# These errors promise that the request was not applied, and never will be.
REFUSALS = ("no leader", "too many requests", "server stopped", "rpc not supported for learner",
            "requested lease not found", "permission denied", "database space exceeded",
            "required revision has been compacted")
FIELDS = {"value": "value", "create": "create_revision", "mod": "mod_revision",
          "version": "version", "lease": "lease"}
RELATIONS = {"=": "EQUAL", "<": "LESS", ">": "GREATER"}
FILLER = string.ascii_letters * 1000


@dataclass(frozen=True)
class User:
    prefix: str
    tls: SSLContext
    token: str = None  # Otherwise its certificate names it.
    jail: str = ""


def expand(value):
    """In a history, "12~5" stands for the value "12~abcde"."""
    head, mark, length = value.partition("~")
    return head + mark + FILLER[:int(length or 0)]


def abbreviate(value):
    head, mark, filler = value.partition("~")
    return f"{head}~{len(filler)}" if mark and FILLER.startswith(filler) else value


def encode(text):
    return base64.b64encode(text.encode()).decode()


def decode(text):
    return base64.b64decode(text).decode(errors="replace")


def cause(error):
    """The server's own words, which etcd's API has in `message` and the plain one in `detail`."""
    with suppress(ValueError):
        if isinstance(error, Rejected):
            body = json.loads(error.payload)
            return body.get("message") or body.get("detail") or str(error)
    return str(error)


class Client:
    """For one thread. Each call goes to a node at random, once, with a timeout at random."""

    def __init__(self, user, nodes, history, random):
        self.user, self.history, self.random = user, history, random
        self._gateways = {node.name: Gateway(node.host, node.port, user.tls, user.token)
                          for node in nodes}

    def call(self, request, node=None, timeout=None):
        """Returns the answer, or None."""
        node = node or self.random.choice(list(self._gateways))
        # The shortest hangs up on calls that are under way, and the longest outlasts an election.
        timeout = timeout or self.random.choices((0.01, 1, 12), (2, 68, 30))[0]
        number = self.history.new_id()
        self.history.add("begin", id=number, node=node, request=request)
        try:
            answer = getattr(self, "_" + request["kind"])(self._gateways[node], request, timeout)
        except Unavailable as error:
            words = cause(error)
            # A lock is several writes, and an error speaks only of the last.
            refused = isinstance(error.__cause__, ConnectionRefusedError) or (
                request["kind"] != "lock" and any(refusal in words for refusal in REFUSALS))
            self.history.add("end", id=number, outcome="refused" if refused else "unknown",
                             error=words)
            return None
        self.history.add("end", id=number, outcome="done", answer=answer)
        return answer

    def watch(self, prefix, start, going):
        """Records one stream from `start`, until it ends or `going()` is false.

        Returns the revision to go on from, or None if the watch was cancelled as compacted.
        """
        node, gateway = self.random.choice(list(self._gateways.items()))
        path = f"/v1/watch/{self._inside(prefix)}?prefix&progress=1s&from={start}"
        events = []
        with closing(gateway.connect(4)) as stream, suppress(OSError, http.client.HTTPException):
            stream.request("GET", path, headers=gateway.headers)
            response = stream.getresponse()
            if response.status != 200:
                return None if response.status == 410 else start
            while going() and (line := response.readline()).endswith(b"\n"):
                line = json.loads(line)
                if line["type"] == "error":
                    return None if line["status"] == 410 else start
                through = line.get("mod_revision", line.get("revision"))
                if line["type"] != "progress":
                    events.append(self._event(line))
                if not line.get("more") and (events or through >= start):
                    span = {"from": start, "through": through}
                    self.history.add("watch", node=node, prefix=prefix, events=events, **span)
                    start, events = max(start, through + 1), []
        return start

    def _event(self, line):
        entry = None
        if line["type"] == "put":
            entry = [abbreviate(line["value"]), line["create_revision"], line["mod_revision"],
                     line["version"], int(line.get("lease", "0"), 16)]
        return [line["mod_revision"], self.user.jail + line["key"], entry]

    def _inside(self, key):
        return key.removeprefix(self.user.jail)

    def _step(self, verb, key, value=None, lease=None):
        """Returns the step's name in a transaction, and its message."""
        key = self._inside(key)
        message = {"key": encode(key or "\0")}
        if key.endswith("/") or not key:
            message["range_end"] = encode(key[:-1] + "0" if key else "\0")
        if verb == "get":
            return "range", message
        if verb == "delete":
            return "delete_range", message | {"prev_kv": True}
        return "put", message | {"value": encode(expand(value)), "lease": lease, "prev_kv": True}

    def _condition(self, key, field, relation, operand):
        return {"key": encode(self._inside(key)), "target": field.upper(),
                "result": RELATIONS[relation],
                FIELDS[field]: encode(expand(operand)) if field == "value" else operand}

    def _rows(self, reply):
        found = reply.get("kvs") or reply.get("prev_kvs") or []
        if "prev_kv" in reply:
            found = [reply["prev_kv"]]
        rows = [[self.user.jail + decode(kv["key"]), abbreviate(decode(kv.get("value", ""))),
                 *(int(kv.get(name, 0)) for name in list(FIELDS.values())[1:])] for kv in found]
        count = int(reply.get("count", reply.get("deleted", "prev_kv" in reply)))
        return rows if count == len(rows) else [*rows, ["a count of", count]]

    def _txn(self, gateway, request, timeout):
        if "if" not in request and len(request["then"]) == 1:
            name, message = self._step(*request["then"][0])
            if name == "range":
                message |= {"serializable": request.get("stale", False),
                            "revision": request.get("revision", 0)}
            reply = gateway.call(f"/v3/kv/{name.replace('_', '')}", message, timeout)
            succeeded, replies = True, [reply]
        else:
            message = {"compare": [self._condition(*each) for each in request.get("if", [])]}
            for ours, theirs in (("then", "success"), ("else", "failure")):
                steps = (self._step(*step) for step in request.get(ours, []))
                message[theirs] = [{f"request_{name}": body} for name, body in steps]
            reply = gateway.call("/v3/kv/txn", message, timeout)
            succeeded = reply.get("succeeded", False)
            replies = [body for each in reply.get("responses", []) for body in each.values()]
        return {"revision": int(reply["header"]["revision"]), "succeeded": succeeded,
                "results": [self._rows(each) for each in replies]}

    def _grant(self, gateway, request, timeout):
        gateway.call("/v3/lease/grant", {"ID": request["lease"], "TTL": request["ttl"]}, timeout)
        return {}

    def _renew(self, gateway, request, timeout):
        try:
            gateway.request("POST", f"/v1/leases/{request['lease']:x}/renew", None, timeout)
        except Rejected as error:
            if error.status == 404:
                raise Unavailable("requested lease not found") from error
            raise
        return {}

    def _revoke(self, gateway, request, timeout):
        reply = gateway.call("/v3/lease/revoke", {"ID": request["lease"]}, timeout)
        return {"revision": int(reply["header"]["revision"])}

    def _lock(self, gateway, request, timeout):
        query = urllib.parse.urlencode({"lease": f"{request['lease']:x}", "wait": "2s"})
        reply = gateway.request("POST", f"/v1/locks/{self._inside(request['name'])}?{query}",
                                request["value"].encode(), timeout)
        return {"token": reply["fencing_token"]}

    def _compact(self, gateway, request, timeout):
        message = {"revision": request["revision"], "physical": self.random.random() < 0.5}
        gateway.call("/v3/kv/compaction", message, timeout)
        return {}
