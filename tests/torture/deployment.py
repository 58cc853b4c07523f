"""Five members and three proxies with mutual TLS, each in a network namespace of its own."""

import itertools
import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress

import harness
from faults.delay import delayed_links
from faults.disk import Disk
from faults.network import private_network
from faults.run import RunError
from harness.gateway import Gateway, Unavailable
from harness.waiting import holds_within

from .client import User

MEMBERS, PROXIES = 5, 3
CLIENT_PORT, PEER_PORT = 2379, 2380
TIMEOUT = 120  # Seconds. Only a cluster that is stuck takes so long, however busy the machine.


class Machine:
    """A member or a proxy of the harness, with its namespace and any faulty disk."""

    def __init__(self, node, index, report, disk=None):
        self.node, self.index, self.disk, self._report = node, index, disk, report
        self.name, self.host, self.port = node.name, node.host, node.port
        self.gateway = node.gateway
        self.expected_exits = set()  # The exit codes that the present faults account for.
        self.starts = 0

    def running(self):
        return self.node.running()

    def start(self):
        if self.running():
            return
        self.kill()
        self.node.start()
        self.starts += 1

    def kill(self):
        """Also reports an earlier exit that nothing accounts for."""
        if not self.node.process:
            return
        self.node.signal_group(signal.SIGKILL)
        if self.disk:
            self.disk.heal()  # A thread that waits for a hung disk cannot die.
        if not holds_within(lambda: self.node.exit_code() is not None, TIMEOUT, 0.01):
            raise RunError(f"{self.name} does not die")
        if (code := self.node.exit_code()) not in (-signal.SIGKILL, *self.expected_exits):
            self._report("unexpected exit", f"{self.name} ended with {code}: "
                                            f"{self.node.log()[-600:]}")
        self.node.process = None  # Each exit is judged once.

    def wipe(self):
        self.kill()
        shutil.rmtree(self.node.data_dir, ignore_errors=True)

    def status(self):
        """What /v1/status says, or None."""
        with suppress(Unavailable):
            return self.gateway.call("/v1/status", None, 2)
        return None


class Deployment:
    """Lays the machines out on a harness.Cluster, and judges whether they are all healthy."""

    def __init__(self, cluster, network, report, scrub_seconds):
        self.network, self.scrub_seconds, self.authority = network, scrub_seconds, cluster.authority
        self.members, self.proxies, self.root, self.tenants = [], [], None, []

        def place(index):
            return {"host": network.address(index), "port": CLIENT_PORT,
                    "launcher": network.launcher(index)}

        for index in range(MEMBERS):
            member = cluster.add("--client-cert-optional", f"--scrub-interval={scrub_seconds}s",
                                 "--snapshot-count=1000", "--initial-cluster-state=new",
                                 name=f"m{index}", peer_port=PEER_PORT, **place(index))
            member.data_dir.mkdir()
            self.members.append(Machine(member, index, report, Disk(member.data_dir)))
            member.data_dir /= "data"
        for member in cluster.members:
            member.flags.insert(0, cluster.initial_cluster())
        for number, index in enumerate(range(MEMBERS, MEMBERS + PROXIES)):
            # The last is a tier below the others.
            upstream = cluster.proxies if number == PROXIES - 1 else cluster.members
            proxy = cluster.add_proxy("--client-cert-optional", name=f"p{number}",
                                      upstream=upstream, **place(index))
            self.proxies.append(Machine(proxy, index, report))
        self.nodes = self.members + self.proxies

    def cli(self, *arguments, check=True):
        endpoints = ",".join(member.node.url for member in self.members)
        return harness.holdfast("--endpoints", endpoints, "--command-timeout", "50s",
                                "--dial-timeout", "30s", "--tls", self.authority.folder / "root",
                                *arguments, check=check)

    def set_up(self):
        """Starts everything, and adds a tenant with a token and a jailed one with a certificate."""
        self.authority.issue("kube")
        if problem := self.recover():
            raise RunError(f"the cluster did not start: {problem}")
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

    def problem(self):
        """Why the cluster is not whole, with five sound voters and every node serving; or None."""
        for node in self.nodes:
            if not node.gateway.serves(2):
                return f"{node.name} serves no read"
        for member in self.members:
            if not (status := member.status()):
                return f"{member.name} gives no status"
            voters = [view for view in status["members"]
                      if view.get("sound") and view["role"] in ("leader", "follower")]
            repairing = any("this member" in warning for warning in status.get("warnings", []))
            if len(voters) != MEMBERS or repairing or status.get("alarms"):
                return f"{member.name} says {status}"
        return None

    def recover(self):
        """Starts whatever is down, and waits until all is whole. Returns any problem left."""
        def whole():
            for node in self.nodes:
                node.start()
            return self.problem() is None

        return None if holds_within(whole, TIMEOUT, 0.3) else self.problem()


def draw_delays(round_trip, random):
    """Each direction between two members gets its own, so that news can overtake by a detour."""
    links = itertools.permutations(range(MEMBERS), 2) if round_trip else ()
    return {link: round_trip / 2 * random.uniform(0.2, 1.8) for link in links}


@contextmanager
def running_deployment(folder, report, scrub_seconds, delays):
    """Only the calling thread, and those that it starts within, can reach the cluster."""
    with ExitStack() as stack:
        network = stack.enter_context(private_network(MEMBERS + PROXIES))
        if delays:
            stack.enter_context(delayed_links(network, delays))
        cluster = stack.enter_context(harness.Cluster(0, tls=True, parent=folder, keep=True))
        deployment = Deployment(cluster, network, report, scrub_seconds)
        for member in deployment.members:
            stack.callback(shutil.rmtree, member.disk.backing, ignore_errors=True)
            stack.enter_context(member.disk)
        for node in deployment.nodes:
            stack.callback(node.kill)
        deployment.set_up()
        yield deployment
