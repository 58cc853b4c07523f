"""A one-member etcd for a test of the import."""

import subprocess

import harness


def start_etcd(cluster, *flags, bump=0):
    """It ends with `cluster`, and uses any authority of that. Its revision is above `bump`."""
    name = f"etcd{len(cluster.processes)}"
    peer = f"http://{harness.HOST}:{harness.free_port()}"
    node = harness.Node(name, [], cluster.folder, harness.free_port(), cluster.authority)
    node.data_dir = cluster.folder / name
    identity = [f"--name={name}", f"--data-dir={node.data_dir}", f"--initial-cluster={name}={peer}",
                f"--initial-advertise-peer-urls={peer}"]
    node.command = ["etcd", *identity, f"--listen-client-urls={node.url}",
                    f"--advertise-client-urls={node.url}", f"--listen-peer-urls={peer}",
                    "--bcrypt-cost=4", "--heartbeat-interval=20", "--election-timeout=200",
                    "--log-level=warn", *flags]
    if cluster.authority:
        own = cluster.authority.issue(name, "member")
        node.command += [f"--cert-file={own}.crt", f"--key-file={own}.key",
                         f"--trusted-ca-file={cluster.authority.ca}"]
    cluster.processes.append(node)
    node.start().wait_ready()
    if bump:
        # The steps of docs/migration.md.
        empty = cluster.folder / f"{name}.db"
        etcdctl(node, "snapshot", "save", empty)
        node.stop()
        node.data_dir.rename(cluster.folder / f"{name}.old")
        subprocess.run(["etcdutl", "snapshot", "restore", empty, f"--bump-revision={bump}",
                        "--mark-compacted", *identity], check=True, capture_output=True)
        node.start().wait_ready()
    return node


def etcdctl(node, *arguments, check=True):
    folder = node.authority and node.authority.folder
    tls = [f"--cacert={folder}/ca.crt", f"--cert={folder}/root.crt", f"--key={folder}/root.key"]
    result = subprocess.run(["etcdctl", f"--endpoints={node.url}", "--command-timeout=60s",
                             "--dial-timeout=60s", *(tls if folder else []), *map(str, arguments)],
                            capture_output=True, text=True, env=harness.environment(), check=False)
    assert not check or result.returncode == 0, result.stderr
    return result
