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

    `flags` go to each of the N, and `member_flags[i]` to one. A cluster of size 0 starts empty, for
    members that add() describes.

    With `tls`, which is True or a class of Authority, every link has mutual TLS from `authority`;
    add --client-cert-optional to the flags for clients that have only a token. With `relayed`,
    peers reach each member through its `relay`. Logs and data go to `folder`, which is made in
    `parent`, and is deleted at the end unless `keep` is set.
    """

    def __init__(self, size=1, flags=(), tls=False, member_flags=None, start=True,
                 program=HOLDFAST, relayed=False, parent=None, keep=False):
        self.folder = Path(tempfile.mkdtemp(prefix="holdfast-test-", dir=parent)).resolve()
        self._keep = keep
        self.program, self.relayed = program, relayed
        self.scheme = "https" if tls else "http"
        self.processes, self.members, self.proxies, self.relays = [], [], [], []
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            kind = Authority if tls is True else tls
            self.authority = kind(self.folder / "certs") if tls else None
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
        member.index, member.peer_port = len(self.members), peer_port or free_port()
        member.peer_url = member.listen_peer_url = f"{self.scheme}://{host}:{member.peer_port}"
        if self.relayed if relayed is None else relayed:
            member.relay = self.relay(host, member.peer_port)
            member.peer_url = f"{self.scheme}://{member.relay.address}"
        if self.authority:
            member.flags += self.authority.node_flags(name, "member", host, program)
        member.flags += flags
        self.members.append(member)
        self.processes.append(member)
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

    def add_proxy(self, *flags, upstream=None, name=None, program=HOLDFAST, host=HOST, port=None,
                  launcher=()):
        """Describes a proxy in front of `upstream`, a list of nodes or URLs, or all members."""
        name, port = name or f"proxy{len(self.proxies) + 1}", port or free_port()
        endpoints = ",".join(getattr(node, "url", node) for node in upstream or self.members)
        command = [*launcher, *program.proxy, *([] if program.is_etcd else [f"--name={name}"]),
                   f"--endpoints={endpoints}", f"--listen-addr={host}:{port}"]
        if self.authority:
            command += self.authority.node_flags(name, "proxy", host, program)
        node = Node(name, [*command, *flags], self.folder, port, self.authority, host)
        self.proxies.append(node)
        self.processes.append(node)
        return node

    def proxy(self, *flags, ready=True, **options):
        """Starts a proxy; see add_proxy()."""
        node = self.add_proxy(*flags, **options).start()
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

    def running_nodes(self):
        return [node for node in (*self.members, *self.proxies) if node.running()]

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
        if not self._keep:
            shutil.rmtree(self.folder, ignore_errors=True)
