"""Saving and restoring backups, and recovering from the loss of a majority."""

import json
import shutil
import subprocess

import pytest

import harness
from harness import ApiError, b64, holdfast, wait_for


def holdings(*arguments):
    return json.loads(holdfast("-o", "json", *arguments).stdout)


def test_a_backup_by_etcdctl_seeds_a_cluster_whose_revision_has_moved_on(make_cluster, tmp_path):
    old = make_cluster(1).members[0]
    old.v3("lease/grant", {"ID": -5, "TTL": 600})
    old.v3("kv/put", {"key": b64("leased"), "lease": -5})
    saved = old.put("k", "saved")
    file = tmp_path / "backup.db"
    subprocess.run(["etcdctl", "--endpoints", old.url, "snapshot", "save", file], check=True,
                   capture_output=True, env=harness.environment())
    later = old.put("k", "too late")
    status = holdings("snapshot", "status", file)
    assert (status["revision"], status["keys"]) == (saved, 2)

    cluster = make_cluster(3, start=False)
    holdfast("snapshot", "restore", file, "--data-dir", cluster.members[1].data_dir)
    cluster.start()
    for member in cluster.members:
        assert member.get("k") == "saved"
        assert member.v3("lease/leases")["leases"] == [{"ID": "-5"}]
    assert cluster.members[0].put("k", "new") > later
    with pytest.raises(ApiError, match="has been compacted"):
        cluster.members[0].v3("kv/range", {"key": b64("k"), "revision": later})


def test_a_damaged_backup_or_a_used_directory_is_refused(make_cluster, tmp_path):
    member = make_cluster(1).members[0]
    member.put("k", "a marker")
    file = tmp_path / "backup.db"
    member.cli("snapshot", "save", file)
    member.stop()
    used = holdfast("snapshot", "restore", file, "--data-dir", member.data_dir, check=False)
    assert "not empty" in used.stderr
    file.write_bytes(file.read_bytes().replace(b"a marker", b"a market"))
    damaged = holdfast("snapshot", "status", file, check=False)
    assert "fails its checksum" in damaged.stderr


def test_scheduled_backups_keep_the_newest_few(make_cluster, tmp_path):
    folder = tmp_path
    flags = ["--backup-dir", folder, "--backup-interval", "1s", "--backup-keep", "2"]
    member = make_cluster(1, flags).members[0]
    revision = member.put("k", "v")
    wait_for(lambda: member.log().count("saved the backup") >= 4, "four backups")
    member.stop()
    kept = sorted(folder.glob("holdfast-*.backup"))
    assert len(kept) == 2
    assert holdings("snapshot", "status", kept[-1])["revision"] == revision


def lose_the_majority(make_cluster):
    cluster = make_cluster(3)
    stale, best, lost = cluster.members
    stale.put("k", "old")
    stale.stop()
    revision = best.put("k", "newest")
    best.stop()
    lost.kill()
    return revision, stale, best, lost


def check_recovered(revision, survivor, *old_members):
    survivor.start().wait_ready()
    assert survivor.get("k") == "newest"
    assert survivor.put("k", "after") > revision + 1000
    assert len(survivor.v3("cluster/member/list")["members"]) == 1
    for member in old_members:
        member.start()
    for member in old_members:
        assert member.wait() == 1
        assert "this cluster was given up" in member.log()
        assert list(member.data_dir.glob("damaged-log-*"))


def test_recover_takes_the_best_survivor_and_the_others_cannot_come_back(make_cluster):
    saved, stale, best, lost = lose_the_majority(make_cluster)
    said = holdfast("recover", "--data-dir", stale.data_dir, "--data-dir", best.data_dir)
    assert str(best.data_dir) in said.stdout
    assert "lost" in said.stdout + said.stderr
    check_recovered(saved, best, stale, lost)


def test_force_new_cluster_does_the_same_and_may_be_left_on(make_cluster):
    saved, stale, best, lost = lose_the_majority(make_cluster)
    best.flags.append("--force-new-cluster")
    check_recovered(saved, best, stale, lost)
    revision = best.put("k", "again")
    best.stop()
    assert best.start().wait_ready().put("k", "and again") == revision + 1


def test_recovering_a_copy_leaves_the_running_cluster_alone(make_cluster):
    cluster = make_cluster(3)
    original = cluster.members[0]
    original.put("k", "v")
    original.stop()
    copy = make_cluster(1, ["--force-new-cluster"], start=False).members[0]
    shutil.copytree(original.data_dir, copy.data_dir)
    copy.start().wait_ready().put("k", "only in the copy")
    cluster.start()
    assert [member.get("k") for member in cluster.members] == ["v"] * 3
