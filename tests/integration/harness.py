"""Runs real members and proxies on loopback for a test, and talks to them.

    class ExampleTest(harness.TestCase):
        def test_a_write_outlives_its_leader(self):
            cluster = self.cluster(3)
            proxy = cluster.proxy()
            proxy.put("k", "v")
            cluster.leader().kill()
            harness.wait_for(lambda: proxy.get("k") == "v")

HOLDFAST_TEST_PROGRAM names the program (default: build/holdfast), and HOLDFAST_TEST_PORTS the first
of the 200 ports that a run may use (default: 28000). A test that fails prints its servers' logs.
"""

from __future__ import annotations

import base64
import http.client
import itertools
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import unittest
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("HOLDFAST_TEST_PROGRAM", ROOT / "build" / "holdfast")).resolve()
HOST = "127.0.0.1"
PATIENCE = 60  # Seconds. Generous, as only a failing test waits so long.

_FIRST_PORT = int(os.environ.get("HOLDFAST_TEST_PORTS", 28000))
_PORTS = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 200))


def environment(**extra):
    """This process's variables, without those that would steer the program, and with it on PATH."""
    clean = {name: value for name, value in os.environ.items()
             if not name.startswith(("ETCD", "HOLDFAST_")) and not name.lower().endswith("_proxy")}
    return {**clean, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", **extra}


def free_port(run=1):
    """Returns the first of `run` free ports in a row."""
    found = []
    for port in itertools.islice(_PORTS, 200):
        try:
            socket.create_server((HOST, port)).close()
        except OSError:
            continue
        found = [*found, port] if found[-1:] == [port - 1] else [port]
        if len(found) == run:
            return found[0]
    raise AssertionError("no free port; set HOLDFAST_TEST_PORTS")


def wait_for(condition, what="a condition", seconds=PATIENCE):
    """Returns the first true result. A failed connection or an ApiError counts as false."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except (OSError, http.client.HTTPException, ApiError) as error:
            last = error
        time.sleep(0.02)
    raise AssertionError(f"waited {seconds} s for {what}; last saw {last!r}")


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def unb64(text):
    return base64.b64decode(text).decode()


def holdfast(*arguments, check=True, stdin="", env=None, cwd=None):
    """Runs the program to its end. Bytes for `stdin` make its output bytes too."""
    result = subprocess.run([PROGRAM, *map(str, arguments)], input=stdin, capture_output=True,
                            text=isinstance(stdin, str), env=environment(**(env or {})), cwd=cwd,
                            timeout=PATIENCE, check=False)
    if check and result.returncode != 0:
        raise AssertionError(f"holdfast {arguments} exited {result.returncode}: {result.stderr}")
    return result


class ApiError(Exception):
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


class Authority:
    """A folder made by `holdfast cert`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.ca = self.folder / "ca.crt"
        holdfast("cert", "init", "--dir", folder)

    def issue(self, name, role="client", *flags):
        """Returns the value for --tls; add .crt and .key for the files."""
        hosts = [] if role == "client" else ["--host", HOST, "--host", "localhost"]
        holdfast("cert", "issue", "--dir", self.folder, name, "--role", role, *hosts, *flags)
        return self.folder / name

    def context(self, name=None):
        """For a Python client that trusts this CA, and shows `name`'s certificate if given."""
        context = ssl.create_default_context(cafile=self.ca)
        if name:
            context.load_cert_chain(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        return context


class Process:
    """A program in the background, whose output goes to a file. It can be started again."""

    def __init__(self, name, command, folder, env=None):
        self.name, self.command, self.folder = name, [str(word) for word in command], Path(folder)
        self.env = env or {}
        self.log_path = self.folder / f"{name}.log"
        self.process = None

    def start(self):
        assert not self.running(), f"{self.name} is already running"
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log, cwd=self.folder,
                                            env=environment(**self.env))
        return self

    def running(self):
        return self.process is not None and self.process.poll() is None

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self):
        """Returns the exit code."""
        return self.process.wait(PATIENCE)

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        if self.running():
            self.process.kill()
            self.wait()

    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log(), f"{text!r} in the log of {self.name}")


class Node(Process):
    """A member or a proxy. With TLS its calls show the cluster's certificate for "root"."""

    def __init__(self, name, command, folder, port, authority=None):
        super().__init__(name, command, folder)
        self.port, self.authority = port, authority
        self.address = f"{HOST}:{port}"
        self.url = f"{'https' if authority else 'http'}://{self.address}"
        self.tls = authority.context("root") if authority else None

    def connect(self, tls=None, timeout=PATIENCE):
        if context := tls or self.tls:
            return http.client.HTTPSConnection(HOST, self.port, timeout=timeout, context=context)
        return http.client.HTTPConnection(HOST, self.port, timeout=timeout)

    def http(self, method, path, body=None, headers=None, token=None, tls=None, timeout=PATIENCE):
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

    def wait_ready(self):
        def ready():
            if not self.running():
                raise AssertionError(f"{self.name} exited: {self.log()[-2000:]}")
            return self.http("GET", "/readyz", timeout=5).status == 200
        wait_for(ready, f"{self.name} to be ready")
        return self

    def leads(self, **options):
        status = self.v3("maintenance/status", timeout=5, **options)
        return status.get("leader") == status["header"]["member_id"]


class Cluster:
    """Members m1 to mN. `flags` go to each, and `member_flags[i]` to one. Call close() at the end.

    With `tls`, every link has mutual TLS from `authority`. Add --client-cert-optional to the flags
    for clients that have only a token.
    """

    def __init__(self, size=1, flags=(), tls=False, member_flags=None, start=True):
        self.folder = Path(tempfile.mkdtemp(prefix="holdfast-test-"))
        self.authority = Authority(self.folder / "certs") if tls else None
        if self.authority:
            self.authority.issue("root")
        self.scheme = "https" if tls else "http"
        self.processes, self.members, self.proxies = [], [], []
        peers = {f"m{i + 1}": self.new_url() for i in range(size)}
        roster = ",".join(f"{name}={url}" for name, url in peers.items())
        for i, (name, url) in enumerate(peers.items()):
            self.member(name, url, roster, *flags, *(member_flags[i] if member_flags else ()))
        if start:
            self.start()

    def new_url(self):
        return f"{self.scheme}://{HOST}:{free_port()}"

    def _tls_flags(self, name, role):
        return ["--tls", self.authority.issue(name, role)] if self.authority else []

    def member(self, name, peer_url, roster, *flags):
        """Describes a further member, and does not start it."""
        port = free_port()
        command = [PROGRAM, "serve", "--name", name, "--data-dir", self.folder / name,
                   "--listen-client-urls", f"{self.scheme}://{HOST}:{port}",
                   "--listen-peer-urls", peer_url, "--initial-cluster", roster,
                   *self._tls_flags(name, "member"), *flags]
        node = Node(name, command, self.folder, port, self.authority)
        node.peer_url, node.data_dir = peer_url, self.folder / name
        self.members.append(node)
        self.processes.append(node)
        return node

    def start(self):
        """Starts every member that is not running, and waits until all are ready."""
        try:
            for member in self.members:
                if not member.running():
                    member.start()
            for member in self.members:
                member.wait_ready()
        except BaseException:
            for member in self.members:
                member.kill()
            raise

    def proxy(self, *flags, upstream=None, port=None, ready=True):
        """Starts a proxy in front of `upstream`, a list of nodes or URLs, or else all members."""
        name, port = f"proxy{len(self.proxies) + 1}", port or free_port()
        endpoints = ",".join(getattr(node, "url", node) for node in upstream or self.members)
        command = [PROGRAM, "proxy", "--name", name, "--endpoints", endpoints,
                   "--listen-addr", f"{HOST}:{port}", *self._tls_flags(name, "proxy"), *flags]
        node = Node(name, command, self.folder, port, self.authority)
        self.proxies.append(node)
        self.processes.append(node.start())
        return node.wait_ready() if ready else node

    def spawn(self, name, *command, env=None):
        """Starts any other program, which ends with the cluster."""
        self.processes.append(Process(name, command, self.folder, env).start())
        return self.processes[-1]

    def leader(self, **options):
        return wait_for(lambda: next((member for member in self.members
                                      if member.running() and member.leads(**options)), None),
                        "a leader")

    def close(self):
        for process in self.processes:
            process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class TestCase(unittest.TestCase):
    """Ends what a test started, and fails it if a server crashed. For a cluster that a whole class
    shares, call shared_cluster from setUpClass."""

    _shared = ()

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._clusters = []

    def cluster(self, *arguments, **options):
        self._clusters.append(Cluster(*arguments, **options))
        return self._clusters[-1]

    @classmethod
    def shared_cluster(cls, *arguments, **options):
        cluster = Cluster(*arguments, **options)
        cls._shared = (*cls._shared, cluster)
        cls.addClassCleanup(cluster.close)
        return cluster

    def scratch(self):
        """A folder that goes when the test ends."""
        folder = Path(tempfile.mkdtemp(prefix="holdfast-test-"))
        self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _processes(self):
        return [process for cluster in (*self._shared, *self._clusters)
                for process in cluster.processes if process.process]

    def _check_for_crashes(self):
        fatal = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE)
        crashed = [each.name for each in self._processes() if each.process.poll() in fatal]
        self.assertEqual(crashed, [], "these crashed")

    def run(self, result=None):
        result = result or self.defaultTestResult()
        problems = len(result.failures) + len(result.errors)
        self.addCleanup(self._check_for_crashes)
        try:
            return super().run(result)
        finally:
            if len(result.failures) + len(result.errors) > problems:
                for process in self._processes():
                    print(f"\n--- {process.name}\n{process.log()[-3000:]}", file=sys.stderr)
            for cluster in self._clusters:
                cluster.close()
