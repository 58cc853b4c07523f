"""A cluster whose hosts get their certificates by enrolling."""

import json
import shutil

from ..certificates import Authority
from ..ports import HOST
from ..programs import ROOT, holdfast
from ..waiting import wait_for


class _Administrator(Authority):
    """Only root's certificate and the CA's. Members and proxies keep files of their own."""

    def _make_root(self):
        self.folder.mkdir()

    def node_flags(self, name, role, host, program):
        return []


class ShiftedClock:
    """The wall clock of the processes that have `env`."""

    def __init__(self, folder, days=0):
        library = ROOT / "build" / "tests" / "libshifted_clock.so"
        assert library.exists(), "build the tests first"
        self._link = folder / "clock"
        self.env = {"LD_PRELOAD": str(library), "SHIFTED_CLOCK": str(self._link)}
        self.shift(days)

    def shift(self, days):
        draft = self._link.with_suffix(".next")
        draft.symlink_to(str(days * 24 * 3600))
        draft.rename(self._link)


class Fleet:
    """Fills an empty Cluster: m1 makes the CA, and the others join with a token. `valid_for` is the
    lifetime of the members' and proxies' certificates. Each member has an audit log. For
    `own_sessions`, see Process."""

    def __init__(self, cluster, size=1, valid_for="24h", flags=(), own_sessions=True):
        self.cluster, self.valid_for, self.flags = cluster, valid_for, flags
        self.own_sessions = own_sessions
        cluster.scheme, cluster.authority = "https", _Administrator(cluster.folder / "certs")
        self.make_authority(cluster.folder / "m1")
        holdfast("cert", "issue", "--dir", cluster.folder / "m1" / "tls", "m1", "--host", HOST,
                 "--valid-for", valid_for)
        self.first = self.add_member("--enrol", "--bootstrap").start().wait_ready()
        if size > 1:
            token = self.token("member")
            joiners = [self.add_member(*self.joining(token)).start() for _ in range(size - 1)]
            for member in joiners:
                member.wait_ready()
            wait_for(lambda: len(self.first.voters()) == min(size, 3), "the voters")

    def make_authority(self, data_dir):
        """Also gives the administrator a certificate from it."""
        folder = data_dir / "tls"
        holdfast("cert", "init", "--dir", folder)
        holdfast("cert", "issue", "--dir", folder, "root")
        for name in ("ca.crt", "root.crt", "root.key"):
            shutil.copy(folder / name, self.cluster.authority.folder)
        self.reload_root()

    def reload_root(self):
        for node in (*self.cluster.members, *self.cluster.proxies):
            node.tls = self.cluster.authority.context("root")

    def add_member(self, *flags, **options):
        name = options.pop("name", f"m{len(self.cluster.members) + 1}")
        member = self.cluster.add(f"--audit-log={self.cluster.folder / name}.audit", *self.flags,
                                  *flags, name=name, **options)
        member.own_session = self.own_sessions
        return member

    def joining(self, token):
        return [f"--join={self.first.peer_address}", f"--enrol-endpoints={self.first.address}",
                f"--enrol-token={token}"]

    def add_proxy(self, token, *flags, name, folder=None, **options):
        """It is not started. Its certificates go to `folder`/tls, which is its name by default."""
        return self.cluster.add_proxy(f"--data-dir={folder or name}", *flags, name=name,
                                      *([f"--enrol-token={token}"] if token else []), **options)

    def cli(self, *arguments, **options):
        """Runs a command as root, at whichever member answers."""
        endpoints = ",".join(member.url for member in self.cluster.members if member.running())
        assert endpoints, "no member is running"
        return holdfast("--endpoints", endpoints, "--command-timeout", "30s", "--dial-timeout",
                        "30s", "--tls", self.cluster.authority.folder / "root", *arguments,
                        **options)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "-o", "json").stdout)

    def token(self, role, *flags):
        lifetime = [] if role == "client" else ["--valid-for", self.valid_for]
        return self.cli("enrol-token", "create", "--role", role, *lifetime, *flags).stdout.strip()

    def hosts(self):
        return {host["name"]: host for host in self.json("cert", "list")["hosts"]}

    def audit(self, event):
        """The lines of that kind, from all members."""
        lines = [json.loads(line) for path in self.cluster.folder.glob("*.audit")
                 for line in path.read_text().split("\n")[:-1]]
        return [line for line in lines if line["event"] == event]
