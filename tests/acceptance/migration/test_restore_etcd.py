"""Snapshots that a real etcd saves here and now. tests/integration has recorded ones."""

import json
import subprocess

import harness
from harness import holdfast
from harness.etcd import QUICK, etcdctl, start_etcd, start_import_etcd
from harness.migration.snapshots import answers, fill
from harness.imports import contents, put_many, revision


def restored(cluster, file):
    holdfast("snapshot", "restore", file, "--data-dir", cluster.members[0].data_dir)
    return cluster.start().members[0]


def test_an_etcd_that_was_itself_restored_with_a_bump(make_cluster, tmp_path):
    etcd = start_import_etcd(make_cluster(0), bump=1000)
    etcdctl(etcd, "snapshot", "save", tmp_path / "empty.db")
    member = restored(make_cluster(1, start=False), tmp_path / "empty.db")
    assert (revision(member), contents(member)) == (revision(etcd), [])


def test_the_tool_of_either_side_may_save_it(make_cluster, tmp_path):
    etcd = start_import_etcd(make_cluster(0))
    fill(etcd)
    etcd.cli("--user=root:secret", "snapshot", "save", tmp_path / "saved.db")
    assert answers(restored(make_cluster(1, start=False), tmp_path / "saved.db")) == answers(etcd)


def test_a_restore_needs_less_memory_than_the_state(make_cluster, tmp_path):
    etcd, file = start_etcd(make_cluster(0), *QUICK).wait_ready(), tmp_path / "large.db"
    put_many(etcd, "large/", 10_000, "x" * 10_000)
    etcdctl(etcd, "snapshot", "save", file)
    etcd.kill()
    assert file.stat().st_size > 100_000_000
    # A child of this process would inherit its peak.
    peak = tmp_path / "peak"
    summary = json.loads(subprocess.check_output(
        ["time", "--format=%M", "--output", peak, harness.PROGRAM, "snapshot", "restore", file,
         "-o", "json", "--data-dir", tmp_path / "data"], env=harness.environment()))
    most = int(peak.read_text()) * 1024
    assert summary["keys"] == 10_000
    assert most < 64 << 20 < summary["state_bytes"]
