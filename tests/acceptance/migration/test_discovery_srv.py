"""--discovery-srv against a real DNS server, which answers in a network namespace of its own."""

import secrets
import subprocess

import harness
from harness import defer, wait_for


def test_members_and_a_proxy_find_each_other_and_restart_without_dns(make_cluster):
    cluster, space = make_cluster(0), f"holdfast-{secrets.token_hex(4)}"
    subprocess.run(["ip", "netns", "add", space], check=True)
    defer(lambda: subprocess.run(["ip", "netns", "delete", space], check=True))
    subprocess.run(["ip", "-n", space, "link", "set", "lo", "up"], check=True)
    resolver = cluster.folder / "resolv.conf"
    resolver.write_text("nameserver 127.0.0.1\n")
    # `ip netns exec` also makes a mount namespace.
    inside = ["ip", "netns", "exec", space, "sh", "-c",
              'mount --bind "$0" /etc/resolv.conf && exec "$@"', resolver]
    hosts = {f"m{i}.cluster.test": f"127.0.0.{i + 1}" for i in (1, 2, 3)}
    records = [record for name, address in hosts.items() for record in (
        f"--host-record={name},{address}", f"--srv-host=_etcd-server._tcp.cluster.test,{name},2380",
        f"--srv-host=_etcd-client._tcp.cluster.test,{name},2379")]
    dns = cluster.spawn("dns", *inside, "/usr/sbin/dnsmasq", "--no-daemon", "--no-resolv",
                        "--conf-file=/dev/null", "--local=/test/", *records)
    dns.wait_for_log("started")

    def client(address, *words):
        return subprocess.run([*inside, harness.PROGRAM, f"--endpoints={address}:2379", *words],
                              capture_output=True, text=True, env=harness.environment(),
                              check=False).stdout

    members = [cluster.spawn(name, *inside, harness.PROGRAM, "serve", f"--name={name[:2]}",
                             "--discovery-srv=cluster.test", "--host-whitelist=*",
                             f"--listen-client-urls=http://{address}:2379",
                             f"--listen-peer-urls=http://{address}:2380")
               for name, address in hosts.items()]
    cluster.spawn("proxy", *inside, harness.PROGRAM, "proxy", "--discovery-srv=cluster.test",
                  "--insecure-discovery")
    wait_for(lambda: client("127.0.0.1", "put", "k", "v"), "a write through the proxy")
    listing = client("127.0.0.2", "member", "list")
    assert [line.split("\t")[0] for line in sorted(listing.splitlines())] == ["m1", "m2", "m3"]
    assert all(f"http://{name}:2380" in listing for name in hosts)
    assert all(client(address, "get", "k") == "v" for address in hosts.values())

    dns.kill()
    members[0].restart().wait_for_log("going on with the members in the data directory")
    dns.start()
    wait_for(lambda: client("127.0.0.2", "get", "k") == "v", "the member to be back")
