"""What the tests of `holdfast import` share. A source or a target is any harness.Node."""

import harness
from harness import b64

EVERYTHING = {"key": b64("\0"), "range_end": b64("\0")}


def contents(node, **options):
    """Every key with its value, revisions, version and lease."""
    return node.v3("kv/range", EVERYTHING, **options).get("kvs", [])


def revision(node, **options):
    return int(node.v3("kv/range", {"key": b64("\0")}, **options)["header"]["revision"])


def put_many(node, prefix, count, value="v"):
    for start in range(0, count, 100):
        puts = [{"request_put": {"key": b64(f"{prefix}{i:06}"), "value": b64(value)}}
                for i in range(start, min(start + 100, count))]
        node.v3("kv/txn", {"success": puts})


def put_leased(node, key, lease, ttl):
    node.v3("lease/grant", {"ID": lease, "TTL": ttl})
    node.v3("kv/put", {"key": b64(key), "lease": lease})


def arguments(source, target, *flags):
    members = target.members if isinstance(target, harness.Cluster) else [target]
    endpoints = ",".join(member.url for member in members)
    return ["import", "--from", source.url, "--endpoints", endpoints, "--settle", "200ms",
            "--dial-timeout", "30s", *flags]


def run_import(source, target, *flags, check=True):
    return harness.holdfast(*arguments(source, target, *flags), check=check)


def assert_refused(result, code, words):
    assert result.returncode == code, result.stderr
    assert words in result.stderr, result.stderr


def follow(cluster, source, target, *flags):
    """Starts a follower that ends with `cluster`, and waits until it has caught up."""
    follower = cluster.spawn(f"import{len(cluster.processes)}", harness.PROGRAM,
                             *arguments(source, target, "--follow", *flags))

    def following():
        assert follower.running(), follower.log()
        return "Following at revision" in follower.log()
    harness.wait_for(following, "the import to follow")
    return follower
