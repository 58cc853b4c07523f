"""A real one-member etcd beside a cluster, and its command line."""

import subprocess

from .programs import ETCD, environment

# For a test that never restarts the machine, and should not wait for etcd's first election.
QUICK = ("--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100")


def start_etcd(cluster, *flags, name="etcd"):
    """Starts an etcd that ends with `cluster`, and does not wait for it. It uses the cluster's TLS,
    and is not one of its members."""
    etcd = cluster.add(*flags, name=name, program=ETCD)
    cluster.members.remove(etcd)
    etcd.flags.append(cluster.initial_cluster(etcd))
    return etcd.start()


def start_import_etcd(cluster, *flags, bump=0):
    """A source or a target for `holdfast import`, whose revision is above `bump`."""
    etcd = start_etcd(cluster, "--bcrypt-cost=4", "--heartbeat-interval=20", "--log-level=warn",
                      "--election-timeout=200", *flags, name=f"etcd{len(cluster.processes)}")
    etcd.wait_ready()
    if bump:
        # These are the steps of the migration guide.
        empty = cluster.folder / f"{etcd.name}.db"
        etcdctl(etcd, "snapshot", "save", empty)
        etcd.wipe()
        subprocess.run(["etcdutl", "snapshot", "restore", empty, f"--bump-revision={bump}",
                        "--mark-compacted", f"--name={etcd.name}", f"--data-dir={etcd.data_dir}",
                        f"--initial-advertise-peer-urls={etcd.peer_url}",
                        cluster.initial_cluster(etcd)],
                       check=True, capture_output=True, env=environment())
        etcd.start().wait_ready()
    return etcd


def etcdctl(node, *arguments, check=True):
    tls = node.authority.client_flags("root") if node.authority else []
    result = subprocess.run(["etcdctl", f"--endpoints={node.url}", "--command-timeout=60s",
                             "--dial-timeout=60s", *tls, *map(str, arguments)],
                            capture_output=True, text=True, env=environment(), check=False)
    assert not check or result.returncode == 0, result.stderr
    return result
