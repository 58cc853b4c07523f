"""The one class that starts members and proxies, for every kind of test and benchmark."""

import contextlib
import shutil
import signal
import tempfile
from pathlib import Path

from .certificates import Authority
from .node import Member, Node
from .ports import HOST, free_port
from .process import Process
from .programs import HOLDFAST
from .relay import Relay
from .waiting import TIMEOUT, wait_for


class Cluster:
    """Members m1 to mN, founded with --initial-cluster. Call close() at the end, or use `with`.

    `flags` go to each of the N, and `member_flags[i]` to one. With `tls`, every link has mutual TLS
    from `authority`; add --client-cert-optional to the flags for clients that have only a token.
    With `relayed`, peers reach each member through its `relay`. A cluster of size 0 starts empty,
    for members that add() describes.
    """

    def __init__(self, size=1, flags=(), tls=False, member_flags=None, start=True,
                 program=HOLDFAST, relayed=False):
        self.folder = Path(tempfile.mkdtemp(prefix="holdfast-test-"))
        self.program, self.relayed = program, relayed
        self.scheme = "https" if tls else "http"
        self.processes, self.members, self.proxies, self.relays = [], [], [], []
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.authority = Authority(self.folder / "certs") if tls else None
            if self.authority:
                self.authority.issue("root")
            for i in range(size):
                self.add(*flags, *(member_flags[i] if member_flags else ()))
            for member in self.members:
                member.flags.insert(0, self.initial_cluster())
            if start:
                self.start()
            on_failure.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def new_url(self):
        return f"{self.scheme}://{HOST}:{free_port()}"

    def initial_cluster(self, *members):
        """The --initial-cluster flag that lists these members, or else all."""
        urls = {member.name: member.peer_url for member in members or self.members}
        return "--initial-cluster=" + ",".join(f"{name}={url}" for name, url in urls.items())

    def relay(self, host, port):
        """Starts a relay to that address, which ends with the cluster."""
        self.relays.append(Relay((host, port)))
        return self.relays[-1]

    def add(self, *flags, name=None, program=None, host=HOST, port=None, peer_port=None,
            relayed=None, launcher=()):
        """Describes a further member, and does not start it. It gets a name, a data directory, its
        URLs and the cluster's TLS; how it finds a cluster is left to `flags`."""
        name, program = name or f"m{len(self.members) + 1}", program or self.program
        member = Member(name, self.folder, port or free_port(), self.authority, host, program,
                        launcher)
        member.peer_port = peer_port or free_port()
        member.peer_url = member.listen_peer_url = f"{self.scheme}://{host}:{member.peer_port}"
        if self.relayed if relayed is None else relayed:
            member.relay = self.relay(host, member.peer_port)
            member.peer_url = f"{self.scheme}://{member.relay.address}"
        if self.authority:
            member.flags += self.authority.member_flags(name, host, program)
        member.flags += flags
        self.members.append(member)
        self.processes.append(member)
        return member

    def member(self, name, peer_url, roster, *flags):
        member = self.add(f"--initial-cluster={roster}", *flags, name=name)
        member.peer_url = member.listen_peer_url = peer_url
        return member

    def grow(self, *flags, token=None, **options):
        """Adds a member as etcd's tools do, with MemberAdd, and waits until it is ready."""
        leader = self.leader(token=token)
        member = self.add("--initial-cluster-state=existing", *flags, **options)
        added = wait_for(lambda: leader.v3("cluster/member/add", {"peerURLs": [member.peer_url]},
                                           token=token), f"{member.name} to be added")
        urls = {url for each in added["members"] for url in each["peerURLs"]}
        listed = [each for each in self.members if each.peer_url in urls]
        member.flags.insert(0, self.initial_cluster(*listed))
        return member.start().wait_ready()

    def start(self, seconds=TIMEOUT):
        """Starts every member that is not running, and waits until all are ready."""
        for member in self.members:
            if not member.running():
                member.start()
        for member in self.members:
            member.wait_ready(seconds)
        return self

    def proxy(self, *flags, upstream=None, port=None, ready=True, program=None):
        """Starts a proxy in front of `upstream`, a list of nodes or URLs, or else all members."""
        name, port = f"proxy{len(self.proxies) + 1}", port or free_port()
        endpoints = ",".join(getattr(node, "url", node) for node in upstream or self.members)
        tls = ["--tls", self.authority.issue(name, "proxy")] if self.authority else []
        command = [*(program or HOLDFAST).proxy, "--name", name, "--endpoints", endpoints,
                   "--listen-addr", f"{HOST}:{port}", *tls, *flags]
        node = Node(name, command, self.folder, port, self.authority)
        self.proxies.append(node)
        self.processes.append(node.start())
        return node.wait_ready() if ready else node

    def spawn(self, name, *command, env=None):
        """Starts any other program, which ends with the cluster."""
        self.processes.append(Process(name, command, self.folder, env).start())
        return self.processes[-1]

    def leader(self, among=None, **options):
        """Waits for a member that leads. Leave paused members out of `among`."""
        def leads(member):
            with contextlib.suppress(OSError):
                return member.running() and member.leads(**options)
        return wait_for(lambda: next(filter(leads, among or self.members), None), "a leader")

    def others(self, *members):
        return [member for member in self.members if member not in members]

    def kill(self, processes=None):
        """SIGKILLs these processes, or else all, as nearly at once as possible."""
        processes = self.processes if processes is None else processes
        for process in processes:
            process.signal_group(signal.SIGKILL)
        for process in processes:
            process.kill()

    def close(self):
        self.kill()
        for relay in self.relays:
            relay.close()
        shutil.rmtree(self.folder, ignore_errors=True)
