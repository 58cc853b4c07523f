"""Five members and three proxies with mutual TLS, each in a network namespace of its own."""

import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress

import harness
from faults.disk import Disk
from faults.gateway import Gateway, Unavailable
from faults.network import private_network
from faults.process import Process
from faults.run import RunError, wait_for

from .client import User

MEMBERS, PROXIES = 5, 3
CLIENT_PORT, PEER_PORT = 2379, 2380
PATIENCE = 120  # Seconds. Only a cluster that is stuck takes so long, however busy the machine.


class Node:
    def __init__(self, name, index, cluster):
        self.name, self.index = name, index
        self.host, self.port = cluster.network.address(index), CLIENT_PORT
        self.url = f"https://{self.host}:{CLIENT_PORT}"
        self.peer_url = f"https://{self.host}:{PEER_PORT}"
        self.log = cluster.folder / f"{name}.log"
        self.command = ["ip", "netns", "exec", cluster.network.namespace(index), harness.PROGRAM]
        self.process = Process(self.command, self.log)
        self.disk = self.data_dir = self.gateway = None
        self.excuses = set()  # The exit codes that the present faults account for.
        self.starts = 0
        self._report = cluster.report

    def running(self):
        return self.process.running()

    def start(self):
        if self.running():
            return
        self.kill()
        self.process.start()
        self.starts += 1

    def kill(self):
        """Also reports an earlier exit that nothing accounts for."""
        self.process.send(signal.SIGKILL)
        if self.disk and self.process.pid():
            self.disk.heal()  # A thread that waits for a hung disk cannot die.
        if not wait_for(lambda: self.process.exit_code() is not None or not self.process.pid(),
                        PATIENCE, 0.01):
            raise RunError(f"{self.name} does not die")
        if (code := self.process.exit_code()) not in (None, -signal.SIGKILL, *self.excuses):
            last_words = self.log.read_text(errors="replace")[-600:]
            self._report("unexpected exit", f"{self.name} ended with {code}: {last_words}")
        self.process = Process(self.command, self.log)

    def wipe(self):
        self.kill()
        shutil.rmtree(self.data_dir, ignore_errors=True)

    def status(self):
        """What /v1/status says, or None."""
        with suppress(Unavailable):
            return self.gateway.call("/v1/status", None, 2)
        return None


class Cluster:
    def __init__(self, folder, network, report, scrub_seconds):
        self.folder, self.network, self.report = folder, network, report
        self.scrub_seconds = scrub_seconds
        self.authority = harness.Authority(folder / "certs")
        self.members = [Node(f"m{i}", i, self) for i in range(MEMBERS)]
        self.proxies = [Node(f"p{i}", MEMBERS + i, self) for i in range(PROXIES)]
        self.nodes = self.members + self.proxies
        self.root, self.tenants = None, []
        roster = ",".join(f"{member.name}={member.peer_url}" for member in self.members)
        for member in self.members:
            member.disk = Disk(folder / member.name)
            member.data_dir = folder / member.name / "data"
            member.command += [
                "serve", *self._flags(member, "member"), f"--data-dir={member.data_dir}",
                f"--listen-client-urls={member.url}", f"--listen-peer-urls={member.peer_url}",
                f"--scrub-interval={scrub_seconds}s", "--snapshot-count=1000",
                f"--initial-cluster={roster}", "--initial-cluster-state=new"]
        for proxy in self.proxies:
            # The last is a tier below the others.
            upstream = self.proxies[:-1] if proxy is self.proxies[-1] else self.members
            proxy.command += [
                "proxy", *self._flags(proxy, "proxy"), f"--listen-addr={proxy.host}:{proxy.port}",
                "--endpoints=" + ",".join(node.url for node in upstream)]

    def _flags(self, node, role):
        identity = self.authority.issue(node.name, role, "--host", node.host)
        return [f"--name={node.name}", f"--tls={identity}", "--client-cert-optional"]

    def cli(self, *arguments, check=True):
        endpoints = ",".join(member.url for member in self.members)
        return harness.holdfast("--endpoints", endpoints, "--command-timeout", "50s",
                                "--dial-timeout", "30s", "--tls", self.authority.folder / "root",
                                *arguments, check=check)

    def found(self):
        """Starts everything, and adds a tenant with a token and a jailed one with a certificate."""
        for name in ("root", "kube"):
            self.authority.issue(name)
        for node in self.nodes:
            node.gateway = Gateway(node.host, node.port, self.authority.context("root"))
        if trouble := self.recover():
            raise RunError(f"the cluster did not start: {trouble}")
        anonymous = self.authority.context()
        self.root = User("", anonymous, self.cli("auth", "init").stdout.strip())
        token = self.cli("tenant", "add", "shop", "--prefix", "shop/").stdout.strip()
        self.cli("tenant", "add", "kube", "--prefix", "kube/", "--jail")
        for proxy in self.proxies:
            self.cli("auth", "allow-proxy", proxy.name, "kube")
        self.tenants = [User("shop/", anonymous, token),
                        User("kube/", self.authority.context("kube"), jail="kube/")]
        for node in self.nodes:
            node.gateway = Gateway(node.host, node.port, anonymous, self.root.token)

    def leader(self):
        """The member that claims to lead, or None."""
        for member in self.members:
            if member.running() and (status := member.gateway.status()) and status.leads:
                return member
        return None

    def trouble(self):
        """Why the cluster is not whole, with five sound voters and every node serving; or None."""
        for node in self.nodes:
            if not node.gateway.serves(2):
                return f"{node.name} serves no read"
        for member in self.members:
            if not (status := member.status()):
                return f"{member.name} gives no status"
            voters = [view for view in status["members"]
                      if view.get("sound") and view["role"] in ("leader", "follower")]
            mending = any("this member" in warning for warning in status.get("warnings", []))
            if len(voters) != MEMBERS or mending or status.get("alarms"):
                return f"{member.name} says {status}"
        return None

    def recover(self):
        """Starts whatever is down, and waits until all is whole. Returns any trouble left."""
        def whole():
            for node in self.nodes:
                node.start()
            return self.trouble() is None

        return None if wait_for(whole, PATIENCE, 0.3) else self.trouble()


@contextmanager
def running_cluster(folder, report, scrub_seconds):
    """Only the calling thread, and those that it starts within, can reach the cluster."""
    with ExitStack() as stack:
        network = stack.enter_context(private_network(MEMBERS + PROXIES))
        cluster = Cluster(folder, network, report, scrub_seconds)
        for member in cluster.members:
            (folder / member.name).mkdir()
            stack.callback(shutil.rmtree, member.disk.backing, ignore_errors=True)
            stack.enter_context(member.disk)
        for node in cluster.nodes:
            stack.callback(node.kill)
        cluster.found()
        yield cluster
