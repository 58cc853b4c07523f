"""A running member or proxy, and the calls that a test makes to it."""

import base64
import functools
import http.client
import json
import shutil
from dataclasses import dataclass

from .gateway import Gateway
from .ports import HOST
from .process import Process
from .programs import holdfast
from .waiting import TIMEOUT, wait_for


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def unb64(text):
    return base64.b64decode(text).decode()


class ApiError(http.client.HTTPException):
    """An error from etcd's JSON API."""

    def __init__(self, reply):
        super().__init__(f"{reply.status} {reply.text}")
        self.status = reply.status
        body = reply.json if reply.text.startswith("{") else {}
        self.code, self.message = body.get("code"), body.get("message")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.body)


class Node(Process):
    """A member or a proxy. With TLS its calls show the cluster's certificate for "root"."""

    ready_path = "/readyz"

    def __init__(self, name, command, folder, port, authority=None, host=HOST):
        super().__init__(name, command, folder)
        self.host, self.port, self.authority = host, port, authority
        self.address = f"{host}:{port}"
        self.url = f"{'https' if authority else 'http'}://{self.address}"
        self.tls = authority.context("root") if authority else None

    @functools.cached_property
    def gateway(self):
        """A client that keeps its connections open, for load."""
        return Gateway(self.host, self.port, self.tls)

    def connect(self, tls=None, timeout=TIMEOUT):
        if context := tls or self.tls:
            return http.client.HTTPSConnection(self.host, self.port, timeout=timeout,
                                               context=context)
        return http.client.HTTPConnection(self.host, self.port, timeout=timeout)

    def http(self, method, path, body=None, headers=None, token=None, tls=None, timeout=TIMEOUT):
        """One request on a connection of its own. Returns a Reply, whatever its status."""
        connection = self.connect(tls, timeout)
        try:
            authorization = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request(method, path, body.encode() if isinstance(body, str) else body,
                               {**authorization, **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def refuses(self, tls):
        """Whether a client with this TLS context is turned away."""
        try:
            self.http("GET", "/version", tls=tls)
        except OSError:
            return True
        return False

    def v3(self, route, body=None, **options):
        """Calls etcd's JSON API, as in v3("kv/range", {...}). Raises ApiError."""
        reply = self.http("POST", f"/v3/{route}", json.dumps(body or {}), **options)
        if reply.status != 200:
            raise ApiError(reply)
        return reply.json

    def put(self, key, value, **options):
        """Returns the revision."""
        answer = self.v3("kv/put", {"key": b64(key), "value": b64(value)}, **options)
        return int(answer["header"]["revision"])

    def get(self, key, **options):
        """Returns the value, or None."""
        found = self.v3("kv/range", {"key": b64(key)}, **options).get("kvs")
        return unb64(found[0].get("value", "")) if found else None

    def cli_flags(self):
        tls = ["--tls", str(self.authority.folder / "root")] if self.authority else []
        return ["--endpoints", self.url, "--command-timeout", "30s", "--dial-timeout", "30s", *tls]

    def cli(self, *arguments, **options):
        """Runs a client command against this node; see holdfast()."""
        return holdfast(*self.cli_flags(), *arguments, **options)

    def wait_for(self, condition, what, seconds=TIMEOUT, interval=0.02):
        """Like wait_for(), but fails at once if this node has exited."""
        def met():
            if not self.running():
                raise AssertionError(f"{self.name} exited: {self.log()[-2000:]}")
            return condition()
        return wait_for(met, what, seconds, interval)

    def wait_listening(self):
        self.wait_for(lambda: self.http("GET", "/version", timeout=5), f"{self.name} to listen")
        return self

    def wait_ready(self, seconds=TIMEOUT):
        self.wait_for(lambda: self.http("GET", self.ready_path, timeout=5).status == 200,
                      f"{self.name} to be ready", seconds)
        return self

    def status(self, **options):
        """The answer of etcd's Status call."""
        return self.v3("maintenance/status", **options)

    def cluster_id(self, **options):
        return self.status(**options)["header"]["cluster_id"]

    def member_id(self, **options):
        return self.status(**options)["header"]["member_id"]

    def leads(self, **options):
        status = self.status(timeout=5, **options)
        return status.get("leader") == status["header"]["member_id"]

    def voters(self, **options):
        """The sorted names of the members that vote, according to this node's /v1/status."""
        members = self.http("GET", "/v1/status", **options).json.get("members", [])
        return sorted(each["name"] for each in members if each["role"] in ("leader", "follower"))

    def metric(self, name, **options):
        """The value of the sample whose name and labels are `name`, or None."""
        lines = self.http("GET", "/metrics", **options).text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"{name} ")),
                    None)


class Member(Node):
    """A member, as Cluster.add() makes it. Changes to `program` and `flags` apply from the next
    start. `relay` is the Relay that peers reach it through, if it has one."""

    def __init__(self, name, folder, port, authority, host, program, launcher):
        super().__init__(name, [], folder, port, authority, host)
        self.program, self.launcher, self.flags = program, launcher, []
        self.data_dir = self.folder / name
        self.advertised_url = self.url
        self.index = self.peer_port = self.peer_url = self.listen_peer_url = self.relay = None

    @property
    def ready_path(self):
        return "/health" if self.program.is_etcd else "/readyz"

    @property
    def peer_address(self):
        """The value for another member's --join."""
        return self.peer_url.partition("://")[2]

    def command_line(self):
        return [*self.launcher, *self.program.server, f"--name={self.name}",
                f"--data-dir={self.data_dir}", f"--listen-client-urls={self.url}",
                f"--advertise-client-urls={self.advertised_url}",
                f"--listen-peer-urls={self.listen_peer_url}",
                f"--initial-advertise-peer-urls={self.peer_url}", *self.flags]

    def wipe(self):
        """Kills the member and deletes its data directory."""
        self.kill()
        if self.data_dir.exists():
            shutil.rmtree(self.data_dir)
        return self
