"""The cluster of a scenario, which gets nothing but etcd's server flags."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from harness import HOST, Cluster, Member, Node, OpensslAuthority, free_port
from harness.gateway import Gateway
from harness.waiting import holds_within

from .disk import Disk
from .network import HUB_ADDRESS, Network
from .run import Run, RunError


def describe_cluster(run: Run, size: int, network: Network | None = None) -> Cluster:
    """Starts nothing. With a network, each member runs in its own namespace."""
    cluster = Cluster(0, tls=run.tls and OpensslAuthority, program=run.program,
                      parent=run.directory, keep=True)
    for index in range(size):
        member = cluster.add(f"--initial-cluster-token={cluster.folder.name}",
                             "--initial-cluster-state=new",
                             host=network.address(index) if network else HOST,
                             launcher=network.launcher(index) if network else ())
        member.data_dir.mkdir()  # A faulty disk may be mounted here.
        member.data_dir /= "data"
    return cluster


def route_peers_through_hub(cluster: Cluster) -> dict[int, Member]:
    """Gives peers TLS, and addresses at the hub. Returns the member behind each port of the hub."""
    authority = cluster.authority or OpensslAuthority(cluster.folder / "certs")
    routes = {free_port(): member for member in cluster.members}
    for port, member in routes.items():
        authority.issue(member.name, "member", member.host, HUB_ADDRESS)
        if not cluster.authority:
            member.flags += [*authority.port_flags(member.name, "peer-"), "--peer-client-cert-auth"]
        member.listen_peer_url = f"https://{member.host}:{member.peer_port}"
        member.peer_url = f"https://{HUB_ADDRESS}:{port}"
    return routes


@contextmanager
def running(run: Run, cluster: Cluster) -> Iterator[Cluster]:
    with cluster:
        for member in cluster.members:
            member.flags.append(cluster.initial_cluster())
            member.start()
        await_serving(cluster.members)
        if run.program.proxy:
            _start_proxy(run, cluster)
        yield cluster


def running_cluster(run: Run, size: int, network: Network | None = None):
    return running(run, describe_cluster(run, size, network))


@contextmanager
def cluster_on_disks(run: Run) -> Iterator[tuple[Cluster, list[Disk]]]:
    cluster = describe_cluster(run, 3)
    with ExitStack() as stack:
        disks = [stack.enter_context(Disk(member.data_dir.parent)) for member in cluster.members]
        stack.enter_context(running(run, cluster))
        for disk in disks:
            stack.callback(disk.heal)
        yield cluster, disks


def _start_proxy(run: Run, cluster: Cluster) -> None:
    """It may be a mere TCP proxy, so it gets no name and no certificate."""
    port, endpoints = free_port(), ",".join(member.address for member in cluster.members)
    command = [*run.program.proxy, f"--listen-addr={HOST}:{port}", f"--endpoints={endpoints}"]
    proxy = Node("proxy", command, cluster.folder, port, cluster.authority)
    cluster.proxies.append(proxy)
    cluster.processes.append(proxy.start())
    if not holds_within(proxy.gateway.serves, 10):
        raise RunError("the proxy does not pass on JSON gateway requests")


def load_targets(cluster: Cluster) -> list[Gateway]:
    return [node.gateway for node in cluster.proxies or cluster.members]


def await_serving(members: Sequence[Member]) -> None:
    for member in members:
        holds_within(lambda: not member.running() or member.gateway.serves(2), 40)
        if not member.running():
            raise RunError(f"{member.name} exited: {member.log()[-400:]}")
        if not holds_within(lambda: member.gateway.serves(2), 4):
            raise RunError(f"{member.name} does not serve reads")


def current_leader(cluster: Cluster) -> Member:
    """The member that claims to lead in the highest term."""
    claims: dict[int, Member] = {}

    def collect() -> bool:
        for member in cluster.members:
            if (status := member.gateway.status()) and status.leads:
                claims[status.term] = member
        return bool(claims)

    if not holds_within(collect, 20):
        raise RunError("the cluster has no leader")
    return claims[max(claims)]
