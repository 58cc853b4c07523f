"""A fresh Holdfast and a fresh etcd for each sequence."""

import contextlib

import harness


class Etcd(harness.Node):
    def wait_ready(self):
        """With --enable-v2 it has no /readyz."""
        harness.wait_for(lambda: self.http("GET", "/health", timeout=5).status == 200,
                         f"{self.name} to be healthy")
        return self


def start_etcd(cluster, *flags, name="etcd"):
    """Starts a lone etcd that ends with `cluster`, and does not wait for it."""
    node = Etcd(name, [], cluster.folder, harness.free_port())
    node.peer_url = cluster.new_url()
    node.command = ["etcd", f"--name={name}", f"--listen-client-urls={node.url}",
                    f"--advertise-client-urls={node.url}", f"--listen-peer-urls={node.peer_url}",
                    f"--initial-advertise-peer-urls={node.peer_url}", "--unsafe-no-fsync",
                    "--heartbeat-interval=10", "--election-timeout=100", *flags]
    cluster.processes.append(node)
    return node.start()


@contextlib.contextmanager
def pair(proxied, flags=(), holdfast_flags=()):
    """Yields Holdfast, or a proxy in front of it, and etcd."""
    cluster = harness.Cluster(1, [*flags, *holdfast_flags], start=False)
    try:
        etcd = start_etcd(cluster, *flags)
        cluster.start()
        yield cluster.proxy("--enable-v2") if proxied else cluster.members[0], etcd.wait_ready()
    finally:
        cluster.close()
