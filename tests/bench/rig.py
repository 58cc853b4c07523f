"""Clusters of Holdfast and of etcd with the same flags, and `holdfast bench` to load them."""

import contextlib
import itertools
import json
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
import harness  # noqa: E402

QUOTA = 8 << 30  # The most that etcd advises.
PATIENCE = 600  # Seconds, for etcd to start on a large directory or to load one.


class Failure(Exception):
    """A measurement that cannot be believed."""


@dataclass(frozen=True)
class Program:
    name: str
    server: tuple
    proxy: tuple

    @property
    def is_etcd(self):
        return self.name == "etcd"


def run(*command, env=None):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            env=harness.environment(**(env or {})), timeout=PATIENCE, check=False)
    if result.returncode != 0:
        raise Failure(f"{command[0]} exited {result.returncode}: {result.stderr[-2000:]}")
    return result.stdout


def thread_seconds(node):
    """The processor time of each live thread, by its id."""
    seconds = {}
    for task in Path(f"/proc/{node.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            seconds[int(task.name)] = int((task / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def memory_mb(node, field="VmRSS"):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def metric(node, name):
    for line in node.http("GET", "/metrics").text.splitlines():
        if line.startswith(f"{name} "):
            return float(line.split()[1])
    raise Failure(f"{node.name} has no metric {name}")


class Authority(harness.Authority):
    """Made with openssl, as etcd's proxy refuses a certificate of its own that has a name."""

    def __init__(self, folder):
        self.folder, self.ca = folder, folder / "ca.crt"
        folder.mkdir()
        self.make("ca", "/CN=ca", "-addext", "keyUsage=critical,keyCertSign")
        for name in ("member", "root", "shop"):
            self.sign(name, f"/CN={name}")
        self.sign("proxy", "/O=proxy")

    def make(self, name, subject, *flags):
        run(*"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(),
            "-subj", subject, "-keyout", self.folder / f"{name}.key",
            "-out", self.folder / f"{name}.crt", *flags)

    def sign(self, name, subject):
        self.make(name, subject, "-CA", self.ca, "-CAkey", self.folder / "ca.key",
                  "-addext", f"subjectAltName=IP:{harness.HOST}",
                  "-addext", "basicConstraints=critical,CA:FALSE",
                  "-addext", "extendedKeyUsage=serverAuth,clientAuth")

    def flags(self, name, cert="cert", key="key", ca="cacert"):
        return [f"--{cert}={self.folder / name}.crt", f"--{key}={self.folder / name}.key",
                f"--{ca}={self.ca}"]

    def port_flags(self, name, prefix=""):
        return self.flags(name, f"{prefix}cert-file", f"{prefix}key-file",
                          f"{prefix}trusted-ca-file")


class Generator:
    """One `holdfast bench`, in the background."""

    def __init__(self, command, env):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                        text=True, env=harness.environment(**env))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def wait_until_measuring(self):
        line = ""
        for line in self.process.stderr:
            if line.startswith("measuring"):
                return
        raise Failure(f"holdfast bench ended early: {line}")

    def stop(self):
        """Ends the load, and returns the report with whatever errors it has."""
        self.process.send_signal(signal.SIGINT)
        return self.report()

    def report(self):
        output, remarks = self.process.communicate(timeout=PATIENCE)
        if not output:
            raise Failure(f"holdfast bench failed: {remarks[-2000:]}")
        return json.loads(output)


class Cluster:
    """Members on loopback. They can be killed, and started again on their data."""

    def __init__(self, program, folder, first_port, size=3, tls=False, launcher=(), flags=()):
        self.program, self.folder = program, folder
        self.ports = itertools.count(first_port)
        self.launcher, self.flags = launcher, flags
        self.authority = Authority(folder / "certs") if tls else None
        self.scheme = "https" if tls else "http"
        self.proxy = None
        self.peers = {f"m{i}": self.new_url() for i in range(size)}
        self.members = [self.member(name, self.peers) for name in self.peers]

    def new_url(self):
        return f"{self.scheme}://{harness.HOST}:{next(self.ports)}"

    def member(self, name, peers, *flags):
        """Describes a member, and does not start it."""
        port = next(self.ports)
        url = f"{self.scheme}://{harness.HOST}:{port}"
        command = [*self.launcher, *self.program.server, f"--name={name}", f"--data-dir={name}",
                   "--initial-cluster=" + ",".join(f"{each}={peers[each]}" for each in peers),
                   f"--listen-client-urls={url}", f"--advertise-client-urls={url}",
                   f"--listen-peer-urls={peers[name]}",
                   f"--initial-advertise-peer-urls={peers[name]}",
                   f"--quota-backend-bytes={QUOTA}", *self.flags, *flags]
        if self.authority:
            command += [*self.authority.port_flags("member"), "--client-cert-auth",
                        *self.authority.port_flags("member", "peer-"), "--peer-client-cert-auth"]
        return harness.Node(name, command, self.folder, port, self.authority)

    def start(self):
        for member in self.members:
            if not member.running():
                member.start()
        for member in self.members:
            self.wait_for(member, lambda: member.v3("kv/range", {"key": "AA=="}, timeout=2))
        return self

    @staticmethod
    def wait_for(node, condition):
        def met():
            if not node.running():
                raise Failure(f"{node.name} exited: {node.log()[-2000:]}")
            return condition()
        harness.wait_for(met, f"{node.name} to answer", PATIENCE)

    def start_proxy(self, launcher=()):
        port = next(self.ports)
        command = [*launcher, *self.program.proxy, f"--listen-addr={harness.HOST}:{port}",
                   "--endpoints=" + ",".join(member.url for member in self.members)]
        if self.authority:
            command += [*self.authority.flags("proxy"), *self.authority.port_flags("proxy")]
            # etcd's proxy asks for a certificate whenever it has a CA.
            command += [] if self.program.is_etcd else ["--client-cert-auth"]
        proxy = self.proxy = harness.Node("proxy", command, self.folder, port, self.authority)
        self.wait_for(proxy.start(), lambda: proxy.cli("ls", "none", check=False).returncode == 0)
        return proxy

    def nodes(self):
        return [node for node in (*self.members, self.proxy) if node and node.running()]

    def leader(self):
        return harness.wait_for(lambda: next(filter(harness.Node.leads, self.members), None),
                                "a leader")

    def status(self, member):
        return member.v3("maintenance/status")

    def kill(self):
        for node in self.nodes():
            node.kill()

    def etcdctl(self, node, *arguments):
        tls = self.authority.flags("root") if self.authority else []
        # It stands in for a client on another machine, so it yields the processor.
        return run("nice", "-n19", "etcdctl", f"--endpoints={node.url}", "--command-timeout=10m",
                   *tls, *arguments)

    def generator(self, node, workload, env=None, launcher=(), **flags):
        """Starts `holdfast bench`. Each keyword is a flag, with dashes for its underscores."""
        flags = {"dataset": "suite", "max_written": "1TiB", "command_timeout": "5m",
                 "pids": ",".join(str(each.process.pid) for each in self.nodes()), **flags}
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        tls = self.authority.flags("shop") if self.authority else []
        return Generator([*launcher, harness.PROGRAM, "bench", workload, "--output=json",
                          f"--endpoints={node.url}", *tls, *words], env or {})

    def bench(self, node, workload, **flags):
        """Runs `holdfast bench` to its end, and returns a report that has no error."""
        try:
            return self._bench_once(node, workload, **flags)
        except Failure as failure:
            if not self.program.is_etcd:
                raise
            # Under load etcd may change its leader and fail some calls. Holdfast may not.
            print(f"once more, after this: {failure}", flush=True)
            return self._bench_once(self.proxy or self.leader(), workload, **flags)

    def _bench_once(self, node, workload, **flags):
        with self.generator(node, workload, **flags) as generator:
            report = generator.report()
        if report.get("errors") or report.get("ended_early"):
            raise Failure(f"{workload} on {self.program.name}: {report}")
        return report


class Rig:
    """What the parts of the suite share. Only one cluster runs at a time."""

    def __init__(self, args, folder):
        self.args, self.folder = args, folder
        etcd = tuple(shlex.split(args.etcd))
        self.holdfast = Program("Holdfast", tuple(shlex.split(args.server)),
                                tuple(shlex.split(args.proxy)))
        self.etcd = Program("etcd", etcd, (*etcd, "grpc-proxy", "start"))
        self.duration = f"{args.seconds or 2}s"
        self._stocked = {}

    def scaled(self, count):
        return max(1, round(count * self.args.scale))

    def _new_cluster(self, program, **options):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return Cluster(program, folder, self.args.port_base, **options)

    @contextlib.contextmanager
    def cluster(self, program, **options):
        cluster = self._new_cluster(program, **options)
        try:
            yield cluster.start()
        finally:
            cluster.kill()
            shutil.rmtree(cluster.folder)

    @contextlib.contextmanager
    def stocked(self, program, **data_set):
        """A cluster that holds the data set, and whose files are kept for the next part."""
        if program not in self._stocked:
            self._stocked[program] = self._new_cluster(program)
        cluster = self._stocked[program]
        try:
            cluster.bench(cluster.start().leader(), "load", **data_set)
            settle(cluster)
            yield cluster
        finally:
            cluster.kill()

    def discard_stock(self, program):
        shutil.rmtree(self._stocked.pop(program).folder)


def settle(cluster, limit=15):
    """Waits, for at most `limit` seconds, until the members have finished what the load left."""
    def used():
        return sum(sum(thread_seconds(node).values()) for node in cluster.nodes())

    deadline, step = time.monotonic() + limit, 0.25
    while time.monotonic() < deadline:
        before = used()
        time.sleep(step)
        if used() - before < step / 20:
            return
