"""What the parts of the benchmark share: clusters of Holdfast and of etcd with the same flags."""

import contextlib
import shlex
import time

from harness import Cluster, OpensslAuthority, Program

from .load import TIMEOUT, bench

QUOTA = 8 << 30  # The most that etcd advises.


class Suite:
    """Only one cluster runs at a time."""

    def __init__(self, args, folder):
        self.args, self.folder = args, folder
        self.holdfast = Program.from_commands(args.server, args.proxy)
        self.etcd = Program.etcd(*shlex.split(args.etcd))
        self.duration = f"{args.seconds or 2}s"
        self._loaded = {}

    def scaled(self, count):
        return max(1, round(count * self.args.scale))

    def programs_for_long_parts(self):
        """etcd takes a quarter of an hour over these, and their tables have no ratio to it."""
        with_etcd = self.args.long_etcd or self.args.full
        return (self.holdfast, self.etcd) if with_etcd else (self.holdfast,)

    def new_cluster(self, program, size=3, tls=False, launcher=(), flags=(), relayed=False):
        """It is not started."""
        cluster = Cluster(size, [f"--quota-backend-bytes={QUOTA}", *flags], start=False,
                          tls=tls and OpensslAuthority, program=program, relayed=relayed,
                          parent=self.folder)
        if tls:
            cluster.authority.issue("shop")
        for member in cluster.members:
            member.launcher = launcher
        return cluster

    @contextlib.contextmanager
    def cluster(self, program, **options):
        with self.new_cluster(program, **options) as cluster:
            yield cluster.start(TIMEOUT)

    @contextlib.contextmanager
    def loaded(self, program, **data_set):
        """A cluster that holds the data set, and whose files are kept for the next part."""
        if program not in self._loaded:
            self._loaded[program] = self.new_cluster(program)
        cluster = self._loaded[program]
        try:
            bench(cluster, cluster.start(TIMEOUT).leader(), "load", **data_set)
            settle(cluster)
            yield cluster
        finally:
            cluster.kill()

    def discard_loaded(self, program):
        self._loaded.pop(program).close()


def start_proxy(cluster, launcher=()):
    proxy = cluster.proxy(program=cluster.program, launcher=launcher, ready=False)
    proxy.wait_for(lambda: proxy.cli("ls", "none", check=False).returncode == 0,
                   "the proxy to answer", TIMEOUT)
    return proxy


def thread_seconds(node):
    """The processor time of each live thread, by its id."""
    seconds = {}
    for task in node.proc("task").iterdir():
        with contextlib.suppress(OSError):
            seconds[int(task.name)] = int((task / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def cpu_seconds(*nodes):
    return sum(sum(thread_seconds(node).values()) for node in nodes)


def memory_mb(node, field="VmRSS"):
    return node.memory(field) / 2**20


def settle(cluster, limit=15):
    """Waits, for at most `limit` seconds, until the members have finished what the load left."""
    nodes, deadline, step = cluster.running_nodes(), time.monotonic() + limit, 0.2
    while time.monotonic() < deadline:
        before = [cpu_seconds(node) for node in nodes]
        time.sleep(step)
        # An idle member of etcd takes 3% of a core.
        if all(cpu_seconds(node) - used < step / 10 for node, used in zip(nodes, before)):
            return
