"""Restoring the files that real etcds have saved. ../formats/etcd/record.py made them."""

import gzip
import hashlib
import json
import zipfile
from pathlib import Path

import pytest

from harness import ApiError, b64, holdfast, wait_for
from harness.migration.snapshots import LEASES, answers, log_in
from harness.imports import assert_refused, revision

RECORDED = Path(__file__).parents[1] / "formats" / "etcd"
VERSIONS = ["3.4.23", "3.5.16"]
NEWEST = RECORDED / f"{VERSIONS[-1]}.db.gz"


def etcds_answers(version=VERSIONS[-1]):
    return json.loads((RECORDED / f"{version}.json").read_text())["answers"]


def status(file, **options):
    return json.loads(holdfast("snapshot", "status", file, "-o", "json", **options).stdout)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_restored_cluster_answers_as_etcd_did(version, make_cluster, tmp_path):
    file = tmp_path / "snapshot.db"
    file.write_bytes(gzip.decompress((RECORDED / f"{version}.db.gz").read_bytes()))
    cluster = make_cluster(3, start=False)
    holdfast("snapshot", "restore", file, "--data-dir", cluster.members[1].data_dir)
    for member in cluster.start().members:
        assert answers(member) == etcds_answers(version)

    member = cluster.members[0]
    root = log_in(member, "root")
    assert member.put("shop/k", "new", **log_in(member, "ann")) == status(file)["revision"] + 1
    with pytest.raises(ApiError, match="authentication failed"):
        log_in(member, "robot", "")
    member.v3("lease/revoke", {"ID": LEASES[0]}, **root)
    assert member.get("leased", **root) is None
    wait_for(lambda: member.cli("--user=root:secret", "verify", check=False).returncode == 0,
             "equal replicas")


def test_etcds_own_steps_make_one_cluster(make_cluster):
    """Each member is restored with etcd's flags, and then started without --initial-cluster."""
    cluster = make_cluster(3, start=False)
    for member in cluster.members:
        holdfast("snapshot", "restore", NEWEST, "--name", member.name, cluster.initial_cluster(),
                 "--initial-cluster-token", "again", "--data-dir", member.data_dir,
                 "--initial-advertise-peer-urls", member.peer_url)
        member.flags = []
    first, *others = cluster.start().members
    root = log_in(first, "root")
    first.put("k", "v", **root)
    assert [member.get("k", **root) for member in others] == ["v", "v"]


def test_a_bump_raises_the_revision_and_drops_the_history(make_cluster):
    cluster = make_cluster(1, start=False)
    member, saved = cluster.members[0], status(NEWEST)["revision"]
    holdfast("snapshot", "restore", NEWEST, "--data-dir", member.data_dir, "--bump-revision=1000",
             "--mark-compacted")
    cluster.start()
    root = log_in(member, "root")
    assert revision(member, **root) == saved + 1000
    with pytest.raises(ApiError, match="has been compacted"):
        member.v3("kv/range", {"key": b64("large"), "revision": saved}, **root)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_members_own_file_needs_skip_hash_check(version, make_cluster):
    cluster = make_cluster(1, start=False)
    member, file = cluster.members[0], RECORDED / f"{version}.member.db.gz"
    restore = ["snapshot", "restore", file, "--data-dir", member.data_dir]
    assert status(file)["keys"] == status(NEWEST)["keys"]
    assert_refused(holdfast(*restore, check=False), 1, "add --skip-hash-check")
    assert "has no checksum" in holdfast(*restore, "--skip-hash-check").stderr
    cluster.start()
    assert answers(member) == etcds_answers(version)


def test_a_pipe_is_read_and_leaves_no_file(tmp_path):
    piped = status("/dev/stdin", stdin=NEWEST.read_bytes(), env={"TMPDIR": str(tmp_path)})
    assert piped["digest"] == status(NEWEST)["digest"]
    assert not list(tmp_path.iterdir())


def test_a_cut_or_altered_file_is_refused_and_nothing_is_written(tmp_path):
    packed = NEWEST.read_bytes()
    whole = gzip.decompress(packed)
    file, folder = tmp_path / "snapshot.db", tmp_path / "new" / "data"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("snapshot.db", whole)
    # A file can also be damaged on etcd's disk, before it gets its checksum.
    rotten = whole[:8192] + bytes(len(whole) - 8192 - 32)
    for cause, content in [
        ("packed with zip", file.read_bytes()),
        ("it is empty", b""),
        ("neither", b"Error: context deadline exceeded\n"),
        ("cut short in its header", whole[:4100]),
        ("it is cut short", whole[:-4096]),
        ("it is cut short", whole[:len(whole) // 2]),
        ("may be cut short", whole[:-32]),
        ("may be cut short", whole[:-1]),
        ("header fails its checksum", whole[:40] + b"\1" + whole[41:]),
        ("fails its checksum, the SHA-256", whole.replace(b"yyyy", b"yyzy", 1)),
        ("another page's id", rotten + hashlib.sha256(rotten).digest()),
        ("gzip stream is cut short", packed[:-20]),
        ("gzip stream is malformed", packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:]),
    ]:
        file.write_bytes(content)
        result = holdfast("snapshot", "restore", file, "--data-dir", folder, check=False)
        assert result.returncode != 0 and cause in result.stderr, result
        assert list(tmp_path.iterdir()) == [file]
